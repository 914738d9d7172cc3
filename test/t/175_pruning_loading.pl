# The rewrite works however the library is loaded, and beside other libraries.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

my $query = q{SELECT count(*) FROM events WHERE idgen_timestamp(id) >= '2024-03-01'};

# Builds a library that takes the same planner hook as idgen.  Like Citus, it does
# not call the previous holder.
sub build_neighbour
{
	my $directory = PostgreSQL::Test::Utils::tempdir;
	my ($headers) = run_command([qw(pg_config --includedir-server)]);

	# A copied installation leaves its headers behind.
	$headers =~ s{^.*?/root/}{/} unless -d $headers;
	append_to_file("$directory/neighbour.c", <<'C');
#include "postgres.h"
#include "extension/compat.h"

PG_MODULE_MAGIC;

static void
announce(IDGEN_RELATION_HOOK_PARAMETERS)
{
	elog(NOTICE, "neighbour called");
}

void
_PG_init(void)
{
	idgen_relation_hook = announce;
}
C
	system_or_bail(
		qw(gcc -shared -fPIC -D_GNU_SOURCE -Isrc), "-I$headers", "-I$headers/..",
		'-o', "$directory/neighbour.so", "$directory/neighbour.c");
	return "$directory/neighbour.so";
}

my $node = Idgen::Node->create('loading');

sub preload
{
	my ($libraries) = @_;

	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	return $node->restart;
}

# In a new session.
sub partitions_planned
{
	my ($setup) = @_;
	my @scans = $node->sql(($setup // '') . "EXPLAIN $query") =~ /Scan .*on events_/g;

	return scalar @scans;
}

$node->sql(<<'SQL');
CREATE EXTENSION pg_stat_statements;
CREATE TABLE events (id bigint) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('events', '1 month', '2024-01-01', '2024-04-01');
INSERT INTO events SELECT idgen_make(t, 0, 0) FROM generate_series(timestamptz '2024-01-01', '2024-03-31', '1 day') t;
CREATE ROLE reader;
GRANT SELECT ON events TO reader;
SQL

preload('');
is(partitions_planned(), 1, 'without preloading, the first query of a session is pruned');
is(partitions_planned('SET ROLE reader; SET idgen.enable_pruning = off;'),
	3, 'any role can turn pruning off before the library is loaded');
is( $node->sql(
		"SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
		 SET parallel_leader_participation = off; $query AND idgen_timestamp(id) < date '2024-03-11'"),
	10,
	'parallel workers can work out a bound');

my $neighbour = build_neighbour();
my %orders = (
	before => "idgen, pg_stat_statements, $neighbour",
	after => "$neighbour, pg_stat_statements, idgen");
$node->append_conf('postgresql.conf', 'pg_stat_statements.track_planning = on');

for my $order (sort keys %orders)
{
	preload($orders{$order});
	$node->sql('SELECT pg_stat_statements_reset()');
	is(partitions_planned(), 1, "loaded $order other libraries, idgen prunes partitions");

	my (undef, $rows, $notices) = $node->psql('postgres', $query);
	is($rows, 31, "loaded $order other libraries, idgen returns the right rows");
	like($notices, qr/neighbour called/, "loaded $order other libraries, idgen lets a neighbour's hook run");
	is( $node->sql(
			q{SELECT plans, calls FROM pg_stat_statements
			  WHERE query LIKE 'SELECT count(*) FROM events WHERE idgen_timestamp(id) >= $1'}),
		'1|1',
		"loaded $order other libraries, idgen lets pg_stat_statements record the query as written");
}

kill 'KILL', $node->keeper_pid;
wait_for('the restart', sub { $node->count_in_log(qr/reinitializing/) });
$node->wait_until('true');
is(partitions_planned(), 1, 'partitions are pruned after a crash, which sets up shared memory again');

preload('idgen');
is(partitions_planned("LOAD '$neighbour';"), 1, 'partitions are pruned in a session that loads another planner hook later');
like(($node->psql('postgres', "LOAD '$neighbour'; $query"))[2], qr/neighbour called/, 'a planner hook that a session loads later still runs');

done_testing();
