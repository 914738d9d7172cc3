# With no setting, the portable edition goes on where a sequence would, and repeats no ID.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Idgen::Traffic;
use Idgen::Util qw(ascending duplicates);
use Test::More;
use Time::HiRes ();

my $node = Idgen::Portable->create('node', fake_clock => 1, conf => "max_connections = 110\nmax_prepared_transactions = 1");
my $insert = 'INSERT INTO t DEFAULT VALUES;';
my $table = 'CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next())';
my $offset = 0;

sub wait_for_rows
{
	return $node->wait_until('count(*) > ' . $node->sql('SELECT count(*) + 200 FROM t') . ' FROM t');
}

# One ID in each of so many milliseconds
sub slow_ids
{
	my ($server, $count) = @_;
	return split /\n/, $server->sql("SELECT idgen_next() FROM generate_series(1, $count) n WHERE pg_sleep(0.001 + 0 * n) IS NOT NULL");
}

$node->as_owner($table);

# The timeout is lifted for the insert, which can queue to extend the table, whatever makes its key.
subtest 'a crowd, a stalled session, and a clock that steps back' => sub {
	my $draw_then_insert = "SET lock_timeout = '1ms';\nSELECT idgen_next() AS id \\gset\nRESET lock_timeout;\nINSERT INTO t VALUES (:id);";
	my $traffic = Idgen::Traffic->start($node, [ $draw_then_insert, $insert ], clients => 100, rate => 2000);
	my $stalled = $node->background_psql('postgres');

	$stalled->query_safe('BEGIN; LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE');
	$node->wait_until(q{count(*) >= 20 FROM pg_stat_activity WHERE application_name = 'pgbench' AND wait_event IN ('PgSleep', 'relation')});
	is($node->sql(q{SELECT count(*) FROM pg_locks WHERE locktype = 'relation' AND NOT granted}), 0,
		"no session queues behind one that is stalled with the counter's lock");
	$stalled->quit;

	for my $step (0, -0.2, -1)
	{
		$node->set_clock($offset += $step);
		wait_for_rows();
	}
	is(join("\n", $traffic->stop), '', 'no call fails under a crowd, a stalled session and steps of the clock');
	$node->set_clock($offset += 2);
};

subtest 'the start of a millisecond' => sub {
	my %shards;

	$shards{ $_ % 4 }++ for slow_ids($node, 600);
	ok((grep { $_ > 90 } values %shards) == 4, 'the first IDs of milliseconds spread over id % 4');
	is($node->sql('SELECT setseed(0.5) IS NULL, idgen_next() IS NULL, random()'),
		$node->sql('SELECT setseed(0.5) IS NULL, false, random()'), 'starting a millisecond leaves random() alone');
	is($node->as_owner('INSERT INTO t SELECT idgen_next() FROM generate_series(1, 5000); SELECT lastval() = max(id) FROM t'), 't',
		'lastval() is the last ID');
};

subtest 'two databases' => sub {
	my $other = Idgen::Portable->create('other', fake_clock => 1);
	my @ids;

	for my $server ($node, $other)
	{
		$server->set_clock(2_000_000_000 - Time::HiRes::time());
		push @ids, slow_ids($server, 1000);
	}
	cmp_ok(duplicates(@ids), '<', 8, 'two databases seldom make the same ID');
	cmp_ok(duplicates(map { $_ >> 12 } @ids), '>', 100, 'the two databases used the same milliseconds and worker ID');
	$node->set_clock($offset = 2_000_000_100 - time);
	$other->stop('immediate');
};

subtest 'tools that set every sequence' => sub {
	my $sequences = q{FROM pg_sequences, format('%I.%I', schemaname, sequencename) name WHERE sequencename !~ 'epoch'};

	for my $tool (
		"SELECT setval(name, 1) $sequences",
		"SELECT setval(name, coalesce(last_value, start_value) + 1000) $sequences",
		"SELECT format('ALTER SEQUENCE %s RESTART WITH 1000', name) $sequences \\gexec")
	{
		my $last = $node->next_id;

		$node->as_owner($tool);
		ok(ascending($last, $node->ids(100)), "IDs still rise after $tool");
	}
};

subtest 'changes of the settings' => sub {
	my @ids = split ' ', $node->as_owner(
		join "\n", map { "BEGIN; SELECT idgen_portable.configure($_); SELECT idgen_next() FROM generate_series(1, 3); ROLLBACK; SELECT idgen_next();" }
		  (q{max_clock_wait => '1 s'}, 'sequence_bits => 10') x 50);
	ok(ascending(@ids), 'changes of the settings repeat no ID when they are rolled back');

	$node->sql("BEGIN; $insert PREPARE TRANSACTION 'open'");
	my $traffic = Idgen::Traffic->start($node, ["SET lock_timeout = '1s';\n$insert"], clients => 2, rate => 200);
	is($node->error_of(q{SELECT idgen_portable.configure(max_clock_lead => '5 s')}), '',
		'a change of the settings waits for no transaction, if the worker ID stays');
	like($node->error_of('SELECT idgen_portable.configure(sequence_bits => 10)'), qr/55P03: could not pause.*a prepared transaction/s,
		'a change of the sequence bits gives up behind a prepared transaction');
	is(join("\n", $traffic->stop), '', 'changes of the settings hold up no insert');
	$node->sql(q{COMMIT PREPARED 'open'});
};

subtest 'a lossy failover to a clock that is 2 s slower' => sub {
	for my $in_fleet (0, 1)
	{
		$node->as_owner(q{SELECT idgen_portable.join_fleet(77, 12, '2020-01-01 00:00+00', now(), follow_failover => true)}) if $in_fleet;
		$node->sql($insert);
		my $standby = $node->copy("standby_$in_fleet", has_restoring => 1);

		$standby->set_clock($offset - 2);
		$standby->start;
		my @lost = slow_ids($node, 100);
		$standby->promote;
		ok(ascending(@lost, slow_ids($standby, 100)),
			'after a failover ' . ($in_fleet ? 'in a fleet' : 'outside a fleet') . ', IDs go on above those that were lost');
		$standby->stop('immediate');
	}
};

subtest 'replication of every sequence' => sub {
	my $logged = q{SELECT relname FROM pg_class WHERE relkind = 'S' AND relpersistence = 'p' AND relnamespace::regnamespace::text ~ 'idgen_internal' ORDER BY 1};
	my @subscribers = (Idgen::Node->create('c'), Idgen::Portable->create('subscriber'));

	is($subscribers[0]->sql($logged), $node->sql($logged), 'the C edition has each sequence that can be published');
	return if $node->sql('SHOW server_version_num') < 190000;

	$node->set_clock('+0');
	$node->sql(q{SELECT setval(s, 0) FROM unnest('{idgen_internal.counter, idgen_internal.high_water_mark}'::regclass[]) s;
	             SELECT idgen_next(); CREATE PUBLICATION sequences FOR ALL SEQUENCES});
	for my $subscriber (@subscribers)
	{
		$subscriber->sql(sprintf q{CREATE SUBSCRIPTION %s CONNECTION '%s dbname=postgres' PUBLICATION sequences; %s}, $subscriber->name, $node->connstr, $table);
		my $traffic = Idgen::Traffic->start($subscriber, [$insert], clients => 4);
		for (1 .. 3)
		{
			$subscriber->wait_until(q{bool_and(srsubstate = 'r') FROM pg_subscription_rel});
			$subscriber->sql('ALTER SUBSCRIPTION ' . $subscriber->name . ' REFRESH SEQUENCES');
		}
		is(join("\n", $traffic->stop), '', $subscriber->name . ': inserts go on through REFRESH SEQUENCES');
	}
};

done_testing();
