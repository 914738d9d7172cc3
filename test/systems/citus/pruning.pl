# Conditions on time prune the partitions of each shard, in either preload order.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use List::Util qw(uniq);
use Test::More;

my ($coordinator, @workers) = Idgen::Citus->create_cluster;
$coordinator->sql(
	q{CREATE EXTENSION idgen;
	  CREATE TABLE events (id bigint, tenant int, PRIMARY KEY (tenant, id)) PARTITION BY RANGE (id);
	  CREATE TABLE local_events (LIKE events) PARTITION BY RANGE (id);
	  SELECT idgen_create_partitions(parent, '1 day', '2025-01-01 00:00+00', '2025-01-11 00:00+00')
	  FROM unnest('{events, local_events}'::regclass[]) parent;
	  SELECT create_distributed_table('events', 'tenant');
	  INSERT INTO local_events
	  SELECT idgen_bound(hour), tenant
	  FROM generate_series(timestamptz '2025-01-01 00:00+00', '2025-01-10 23:00+00', '1 hour') hour, generate_series(1, 10) tenant;
	  INSERT INTO events TABLE local_events});

my $since = q{idgen_timestamp(id) >= '2025-01-09 00:00+00'};
my $stable = q{idgen_timestamp(id) >= now() - (now() - '2025-01-09 00:00+00')};
my @queries = (
	[ 'a local table', 480, "SELECT count(*) FROM local_events WHERE $since" ],
	[ 'all shards', 480, "SELECT count(*) FROM events WHERE $since" ],
	[ 'one shard', 48, "SELECT count(*) FROM events WHERE tenant = 1 AND $since" ],
	[ 'a limit that depends on now()', 480, "SELECT count(*) FROM events WHERE $stable" ],
	[ 'a cast to date', 480, q{SELECT count(*) FROM events WHERE idgen_timestamp(id)::date >= '2025-01-09'} ]);

for my $libraries ('citus, idgen', 'idgen, citus')
{
	for my $node ($coordinator, @workers)
	{
		$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
		$node->restart;
	}
	for my $query (@queries)
	{
		my ($name, $rows, $sql) = @$query;
		my @days = sort(uniq($coordinator->sql("EXPLAIN (COSTS OFF) $sql") =~ /events_2025_01_(\d\d)/g));

		is("@days", '09 10', "$libraries: $name reads two days of ten");
		is($coordinator->sql($sql), $rows, 'and finds their rows');
	}
	is($coordinator->sql('SELECT min(idgen_timestamp(id)), max(idgen_timestamp(id)) FROM events'),
		'2025-01-01 00:00:00+00|2025-01-10 23:00:00+00', "$libraries: min and max span the shards");
	is($coordinator->sql('SELECT DISTINCT t FROM (SELECT idgen_timestamp(id) AS t FROM events ORDER BY 1 DESC LIMIT 10) newest'),
		'2025-01-10 23:00:00+00', "$libraries: so does ORDER BY");
	like($workers[0]->error_of('SELECT idgen_next()'), qr/Citus worker/, "$libraries: a worker refuses the embedded registry");
}

done_testing();
