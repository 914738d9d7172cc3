# How long maintenance makes an application wait, and what an idle run costs beside pg_partman's.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(heading figure target median interleave paired_ratio bench_node);
use Idgen::Partitions qw(set_day hold start_psql);
use Idgen::Shop qw(shop_schema shop_transaction);
use Idgen::Traffic;

my $node = bench_node('busy', fake_clock => 1, conf => 'max_locks_per_transaction = 256');
my $day = 0;

# Milliseconds that the SQL takes in a new session, as a scheduled job has.
sub duration_ms
{
	my ($sql) = @_;
	my @times = $node->sql("\\timing on\n$sql") =~ /^Time: ([\d.]+) ms/mg;
	my $total = 0;

	$total += $_ for @times;
	return $total;
}

# Reports on eight clients at full speed, while some work is done.
sub beside_traffic
{
	my ($name, $scripts, $work) = @_;

	$node->sql('CHECKPOINT');
	my $traffic = Idgen::Traffic->start($node, $scripts);
	$work->();
	target("$name: failed transactions", scalar(() = $traffic->stop), '', '<= 0');
	return target("$name: longest transaction", $traffic->longest, 'ms', '<= 250');
}

sub daily_runs
{
	my ($name, $runs, @scripts) = @_;
	my $succeeded = 0;

	$node->sql(
		shop_schema(default => 1) . q{;
		CREATE TABLE notes (event_id bigint PRIMARY KEY REFERENCES events) PARTITION BY RANGE (event_id);
		SELECT idgen_set_partitioning(t, '1 day', retain => '3 days') FROM unnest('{events, notes}'::regclass[]) t});
	beside_traffic(
		$name, \@scripts,
		sub {
			for (1 .. $runs)
			{
				set_day($node, ++$day);
				$succeeded++ if $node->error_of('CALL idgen_maintain()') eq '';
			}
		});
	$node->sql(q{SELECT count(*) < 12 FROM idgen_partitions('events')}) eq 't' or die 'nothing was dropped';
	return target("$name: runs that succeed", $succeeded, '', ">= $runs");
}

sub repair
{
	my ($stranded, $referring) = @_;

	$node->sql(
		shop_schema(default => 1) . qq{;
		INSERT INTO events SELECT idgen_bound(now() - interval '2 days') + n, 1 FROM generate_series(1, $stranded) n;
		CREATE TABLE notes AS SELECT idgen_bound(now() - interval '1 day') AS event_id LIMIT 0;
		INSERT INTO notes SELECT (SELECT min(id) FROM events) + n % 3000 FROM generate_series(1, $referring) n;
		ALTER TABLE notes ADD FOREIGN KEY (event_id) REFERENCES events;
		INSERT INTO events DEFAULT VALUES; SELECT idgen_set_partitioning('events', '1 day'); VACUUM ANALYZE});
	beside_traffic("$stranded stranded rows", [ shop_transaction(qw(orders events notes)) ], sub { $node->sql('CALL idgen_maintain()') });
	return is_repaired();
}

sub is_repaired
{
	return $node->sql(q{SELECT default_rows FROM idgen_partitioning WHERE parent = 'events'::regclass}) == 0 || die 'nothing was repaired';
}

# Half of the rows are in a partition between the gaps, which is attached again too.
sub repair_two_gaps
{
	my ($rows) = @_;

	$node->sql(
		shop_schema(default => 1) . qq{;
		SELECT idgen_create_partitions('events', '1 day', now() - interval '1 day', now() - interval '1 day' + '1 ms');
		INSERT INTO events SELECT idgen_bound(now() - (1 + n % 2) * interval '1 day') + n, 1 FROM generate_series(1, $rows) n;
		INSERT INTO events DEFAULT VALUES; SELECT idgen_set_partitioning('events', '1 day'); VACUUM ANALYZE});
	beside_traffic("$rows rows in and between two gaps", [ shop_transaction(qw(orders events)) ], sub { $node->sql('CALL idgen_maintain()') });
	return is_repaired();
}

set_day($node, 0);
heading('Daily runs that create and drop partitions, with foreign keys both ways, beside 8 clients at full speed');
$node->sql(shop_schema(default => 1, notes => 1));
beside_traffic('no maintenance', [ shop_transaction(qw(orders events notes)) ], sub { $node->sql('SELECT pg_sleep(5)') });
daily_runs('one order of locks', 100, shop_transaction(qw(orders events notes)));
daily_runs('two orders of locks', 20, shop_transaction(qw(orders events notes)), shop_transaction(qw(events notes orders)));

heading('A repair, with an unindexed referring table of 100,000 rows');
repair($_, 100_000) for 3000, 5_000_000;
repair_two_gaps(5_000_000);

heading('Creating partitions in one transaction');
$node->sql(shop_schema(default => 1) . q{; SELECT idgen_create_partitions('events', '1 day', now(), now() + '1 day')});
beside_traffic(
	'behind a long reader',
	[ shop_transaction(qw(orders events)) ],
	sub {
		my $reader = hold($node, 'SELECT FROM events LIMIT 1');
		my $call = start_psql($node, q{SELECT idgen_create_partitions('events', '1 day', now(), now() + '9 days')});

		$reader->query_safe('SELECT pg_sleep(4); COMMIT');
		$reader->quit;
		$call->finish == 0 or die $call->output;
	});
beside_traffic('1,000 steps ahead', [ shop_transaction(qw(orders events)) ],
	sub { $node->sql(q{SELECT idgen_set_partitioning('events', '1 day', '1000 days')}) });
$node->stop('immediate');

# Each tool keeps ten daily partitions, a default one and a row for each of 100 tables.
heading('A run with nothing to do, on 100 tables with 1,000 partitions');
$node = bench_node('idle', conf => 'max_locks_per_transaction = 1024');
$node->sql(<<'SQL');
SET client_min_messages = warning;
CREATE SCHEMA partman;
CREATE EXTENSION pg_partman SCHEMA partman;
SELECT format('CREATE TABLE ours_%s (id bigint PRIMARY KEY) PARTITION BY RANGE (id)', n),
       format('CREATE TABLE ours_%1$s_default PARTITION OF ours_%1$s DEFAULT', n),
       format($$SELECT FROM idgen_create_partitions('ours_%s', '1 day', now() - interval '5 days', now())$$, n),
       format($$SELECT FROM idgen_set_partitioning('ours_%s', '1 day', '4 days', '6 days')$$, n),
       format('INSERT INTO ours_%s VALUES (idgen_next())', n),
       format('CREATE TABLE theirs_%s (at timestamptz PRIMARY KEY) PARTITION BY RANGE (at)', n),
       format($$SELECT FROM partman.create_parent(p_parent_table => 'public.theirs_%s', p_control => 'at', p_type => %L,
                p_interval => '1 day', p_premake => 4, p_start_partition => (current_date - 5)::text, p_jobmon => false)$$,
              n, CASE WHEN extversion LIKE '4.%' THEN 'native' ELSE 'range' END),
       format('INSERT INTO theirs_%s VALUES (now())', n)
FROM generate_series(1, 100) n, pg_extension WHERE extname = 'pg_partman' \gexec
UPDATE partman.part_config SET retention = '6 days', retention_keep_table = false;
ANALYZE;
SQL

$node->sql('CALL idgen_maintain()');
my $runs = interleave(
	7,
	idgen => sub { duration_ms('CALL idgen_maintain()') },
	partman => sub { duration_ms('SELECT partman.run_maintenance(p_analyze => false, p_jobmon => false)') });
$node->sql(q{SELECT count(*) FILTER (WHERE relname ~ '^ours'), count(*) FILTER (WHERE relname ~ '^theirs')
             FROM pg_class WHERE relispartition AND relkind = 'r'}) eq '1100|1100' or die 'the two tools keep different partitions';
figure('idgen_maintain', median(@{ $runs->{idgen} }), 'ms');
figure("pg_partman's run_maintenance", median(@{ $runs->{partman} }), 'ms');
target('idgen_maintain / run_maintenance', paired_ratio($runs, 'idgen', 'partman'), 'x', '<= 0.5');

heading('A run with nothing to do, on one table');
for my $thousands (1, 10)
{
	$node->sql("CREATE TABLE long_$thousands (id bigint) PARTITION BY RANGE (id)");
	$node->sql("SELECT FROM idgen_create_partitions('long_$thousands', '1 hour', now() - $_ * interval '1000 hours', now() - ($_ - 1) * interval '1000 hours')")
	  for 1 .. $thousands;
	$node->sql("SELECT FROM idgen_set_partitioning('long_$thousands', '1 hour', retain => '2 years'); CALL idgen_maintain()");
}
$runs = interleave(5, small => sub { duration_ms(q{CALL idgen_maintain('long_1')}) }, large => sub { duration_ms(q{CALL idgen_maintain('long_10')}) });
figure('1,000 partitions', median(@{ $runs->{small} }), 'ms');
figure('10,000 partitions', median(@{ $runs->{large} }), 'ms');
target('10,000 / 1,000', paired_ratio($runs, 'large', 'small'), 'x', '<= 10');
