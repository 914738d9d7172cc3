# Under steady traffic, maintenance gets its locks and fails no transaction.  The benchmark has the waits.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of hold maintain start_psql trust_clock);
use Idgen::Shop qw(shop_schema shop_transaction);
use Idgen::Traffic;
use Test::More;

my $node;
my $day = 0;

sub foreign_keys
{
	for my $case ([], ['default'], ['notes'], [qw(default notes)])
	{
		my %options = map { $_ => 1 } @$case;

		as_owner($node, shop_schema(%options) . q{; SELECT idgen_create_partitions('events', '1 day', now() - interval '3 days', now())});
		my $traffic = as_owner($node, q{SELECT idgen_set_partitioning('events', '1 day', '3 days', '3 days');} . trust_clock('events'))
		  && Idgen::Traffic->start($node, [ shop_transaction(qw(orders events), $options{notes} ? 'notes' : ()) ]);
		my $errors = '';

		for my $lock_wait ('100 ms', '5 s')
		{
			set_day($node, ++$day);
			$errors .= maintain($node, "'events', lock_wait => '$lock_wait'");
		}
		is($errors . days_of($node, 'events'), join(' ', $day - 3 .. $day + 3), "with (@$case), runs create and drop partitions under traffic");
		is(join("\n", $traffic->stop), '', "with (@$case), no transaction fails during maintenance");
	}
	return;
}

sub overlapping_readers
{
	create_table($node, 'reports', default => 1, policy => q{ahead => '1 day'});
	my $traffic = Idgen::Traffic->start($node, ["BEGIN;\nSELECT count(*) FROM reports;\n\\set ms random(250, 350)\n\\sleep :ms ms\nCOMMIT;"]);

	set_day($node, ++$day);
	is(maintain($node, q{'reports'}) . days_of($node, 'reports'), join(' ', $day - 1 .. $day + 1),
		'a partition is created beside readers that overlap');
	return is(join("\n", $traffic->stop), '', 'no overlapping reader fails during maintenance');
}

sub many_at_once
{
	my $create = q{SELECT count(*) FROM idgen_create_partitions('crowded', '1 hour', now(), now() + '900 hours')};

	create_table($node, 'crowded', default => 1);
	my $reader = hold($node, 'SELECT FROM crowded');
	my $call = start_psql($node, q{SELECT count(*) FROM idgen_create_partitions('crowded', '1 day', '2050-01-01', '2050-01-03')});
	$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
	is($node->sql('INSERT INTO crowded VALUES (1); SELECT count(*) FROM crowded; DELETE FROM crowded'), 1,
		'reads and inserts pass while idgen_create_partitions waits for a reader');
	$reader->quit;
	is($call->finish . ' ' . $call->output, "0 2\n", 'idgen_create_partitions succeeds once the reader has ended');

	my $traffic = Idgen::Traffic->start($node, ['SELECT count(*) FROM crowded;'], clients => 1, rate => 100);
	like(error_as_owner($node, $create), qr/54000: could not attach 901 partitions .* without holding up/,
		'idgen_create_partitions gives up on 901 partitions rather than hold readers up');
	my (undef, $count, $warning) = $node->psql('postgres', q{SELECT count(*) FROM idgen_set_partitioning('crowded', '1 hour', '900 hours')});
	ok($count > 0 && $count < 901 && $warning =~ /left to maintenance/, 'a policy leaves the rest of its partitions to the next run');
	return is(join("\n", $traffic->stop), '', 'no reader fails while many partitions are created');
}

sub large_default
{
	my $create = q{SELECT count(*) FROM idgen_create_partitions('bulky', '1 day', '2050-01-01', '2050-01-02')};

	create_table($node, 'bulky', default => 1);
	as_owner($node, q{ALTER TABLE bulky_default SET (fillfactor = 10); INSERT INTO bulky SELECT n, repeat('x', 500) FROM generate_series(1, 9000) n});

	# The gate holds the call back until a reader has queued behind it.
	my $gate = hold($node, 'SELECT pg_advisory_xact_lock(1)');
	my $call = start_psql($node, 'BEGIN', 'LOCK bulky_default', 'SELECT pg_advisory_xact_lock(1)', $create);
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	my $reader = start_psql($node, 'SELECT count(*) FROM bulky');
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE relation = 'bulky_default'::regclass AND NOT granted)});
	$gate->quit;
	$_->finish for $call, $reader;
	like($call->output, qr/54000: could not scan default partition public.bulky_default without holding up/, 'a call gives up before a long scan');
	is($reader->output, "9000\n", 'a reader goes on when a call gives up before a long scan');
	return is(as_owner($node, $create), 1, 'a call scans a large default partition when the table is idle');
}

sub earlier_locks
{
	create_table($node, $_, default => 1) for qw(first second);
	my $writer = hold($node, 'SELECT FROM second');
	my $call = start_psql($node, 'BEGIN', 'LOCK first', q{SELECT idgen_set_partitioning('second', '1 day')});

	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE relation = 'first'::regclass AND mode = 'AccessExclusiveLock' AND granted)});
	$writer->query_safe('TRUNCATE first');
	$writer->quit;
	$call->finish;
	return like($call->output, qr/55P03: .*waits for a lock that this transaction took earlier/s, 'a call gives way to a writer that waits for it');
}

in_each_edition(
	sub {
		($node) = @_;
		$day = 0;

		subtest 'foreign keys' => \&foreign_keys;
		subtest 'a default partition, and readers that overlap' => \&overlapping_readers;
		subtest 'many partitions in one call' => \&many_at_once;
		subtest 'a large default partition in use' => \&large_default;
		subtest 'two tables in one transaction' => \&earlier_locks;
	},
	conf => 'max_locks_per_transaction = 256');

done_testing();
