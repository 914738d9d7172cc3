# How long a migration holds its locks, how long maintenance makes an insert
# wait, and what an idle run costs beside pg_partman's.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(heading figure target median interleave paired_ratio bench_node);
use Idgen::Process;
use Idgen::Util qw(seconds_now);
use List::Util qw(max);
use PostgreSQL::Test::Utils;

my $node = bench_node('partitions', conf => 'max_locks_per_transaction = 256');
my $scripts = PostgreSQL::Test::Utils::tempdir();

# Milliseconds that the SQL takes in a new session, as a scheduled job has.
sub duration_ms
{
	my ($sql) = @_;
	my @times = $node->sql("\\timing on\n$sql") =~ /^Time: ([\d.]+) ms/mg;
	my $total = 0;

	$total += $_ for @times;
	return $total;
}

# The slowest insert, in milliseconds, of eight seconds of pgbench beside other work.
sub longest_insert
{
	my ($work) = @_;
	my $logs = PostgreSQL::Test::Utils::tempdir();
	my $load = Idgen::Process->start(
		[ qw(pgbench -n -c 4 -T 8 -l), "--log-prefix=$logs/log", '-f', "$scripts/write\@3", '-f', "$scripts/read", $node->connstr('postgres') ]);
	my $end = seconds_now() + 8;

	$work->() while seconds_now() < $end;
	$load->finish == 0 or die $load->output;
	return max(map { slurp_file($_) =~ /^\d+ \d+ (\d+) 0 /mg } glob "$logs/log*") / 1000;
}

heading('The locks of a migration, on 1,000,000 rows of 100 bytes with a primary key');
for my $type (qw(bigserial serial))
{
	$node->sql("CREATE TABLE t (id $type PRIMARY KEY, body text); INSERT INTO t (body) SELECT repeat('x', 100) FROM generate_series(1, 1000000); CHECKPOINT");
	figure("a $type key", duration_ms($node->sql(q{SELECT statement FROM idgen_migration_plan('t', 'id')})), 'ms');
	$node->sql('DROP TABLE t');
}

heading('The longest wait of an insert, while a partition is created and one dropped every second');
append_to_file("$scripts/write", "INSERT INTO events DEFAULT VALUES;\n");
append_to_file("$scripts/read", "SELECT max(id) FROM events WHERE idgen_timestamp(id) >= now() - interval '2 seconds';\n");
$node->sql(
	q{CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
	  CREATE TABLE events_default PARTITION OF events DEFAULT;
	  SELECT idgen_set_partitioning('events', '1 second', ahead => '90 seconds', retain => '3 seconds')});

figure('with no maintenance', longest_insert(sub { $node->sql('SELECT pg_sleep(1)') }), 'ms');
target('with maintenance', longest_insert(sub { $node->sql('CALL idgen_maintain(); SELECT pg_sleep(0.5)') }), 'ms', '<= 250');
$node->sql(q{SELECT min(from_time) > now() - interval '10 seconds' FROM idgen_partitions('events')}) eq 't' or die 'nothing was dropped';

my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN; SELECT count(*) FROM events');
target('with maintenance behind a long reader', longest_insert(sub { $node->error_of(q{CALL idgen_maintain(retry_for => '2 s')}) }),
	'ms', '<= 250');
$reader->quit;
$node->sql('DROP TABLE events');

# Each tool keeps ten daily partitions, a default one and a row for each of 100 tables.
heading('A run with nothing to do, on 100 tables with 1,000 partitions');
$node->sql(<<'SQL');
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

my $runs = interleave(
	7,
	idgen => sub { duration_ms('CALL idgen_maintain()') },
	partman => sub { duration_ms('SELECT partman.run_maintenance(p_analyze => false, p_jobmon => false)') });
$node->sql(q{SELECT count(*) FILTER (WHERE relname ~ '^ours'), count(*) FILTER (WHERE relname ~ '^theirs')
             FROM pg_class WHERE relispartition AND relkind = 'r'}) eq '1100|1100' or die 'the two tools keep different partitions';
figure('idgen_maintain', median(@{ $runs->{idgen} }), 'ms');
figure("pg_partman's run_maintenance", median(@{ $runs->{partman} }), 'ms');
target('idgen_maintain / run_maintenance', paired_ratio($runs, 'idgen', 'partman'), 'x', '<= 1');
