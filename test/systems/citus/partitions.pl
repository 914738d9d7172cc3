# The partition and migration functions work on distributed tables, or refuse beforehand.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use Test::More;

my ($coordinator, @workers) = Idgen::Citus->create_cluster;
my $days = q{SELECT string_agg((from_time::date - current_date)::text, ' ') FROM idgen_partitions('events')};

$coordinator->wait_until(q{localtime < '23:58:00'});    # no day may end during the test
$coordinator->sql(
	q{CREATE EXTENSION idgen; CREATE ROLE owner LOGIN; GRANT CREATE ON SCHEMA public TO owner;
	  SET ROLE owner; SET citus.shard_count = 2;
	  CREATE TABLE tenants (tenant int PRIMARY KEY); INSERT INTO tenants SELECT generate_series(1, 10);
	  SELECT create_reference_table('tenants');
	  CREATE TABLE events (tenant int REFERENCES tenants, id bigint DEFAULT idgen_next(), PRIMARY KEY (tenant, id)) PARTITION BY RANGE (id);
	  CREATE TABLE events_default PARTITION OF events DEFAULT;
	  CREATE TABLE lines (tenant int, id bigint);
	  SELECT create_distributed_table('events', 'tenant'), create_distributed_table('lines', 'tenant');
	  ALTER TABLE lines ADD FOREIGN KEY (tenant, id) REFERENCES events ON DELETE CASCADE});

subtest 'partitions' => sub {
	is($coordinator->error_of(q{SELECT idgen_create_partitions('events', '1 day', current_date - 8, current_date - 5)}), '',
		'partitions of a distributed table are created');
	$coordinator->sql(
		q{INSERT INTO events SELECT tenant, idgen_bound(now() - day * interval '1 day') FROM generate_series(1, 10) tenant, unnest('{0, 1, 2, 6, 7, 8}'::int[]) day;
		  INSERT INTO lines SELECT * FROM events WHERE idgen_between(id, current_date - 2, now()) OR idgen_between(id, current_date - 7, current_date - 6)});
	is($coordinator->error_of(q{SELECT idgen_set_partitioning('events', '1 day', '2 days', '3 days')}), '',
		'a distributed table can be given a policy');
	is($coordinator->sql('SET ROLE owner; SELECT default_rows FROM idgen_partitioning'), 30,
		"idgen_partitioning counts the default partition's rows on the workers");

	for my $worker (@workers)
	{
		is($worker->sql(q{SET citus.show_shards_for_app_name_prefixes = '*'; CALL idgen_maintain();
		                  SELECT count(*) FROM idgen_partitioning UNION ALL SELECT count(*) FROM events}),
			"0\n60", 'on a worker, maintenance does nothing');
	}

	like($coordinator->error_of('CALL idgen_maintain(trust_clock => true)'), qr/23503: .*is kept, because rows of table public.lines refer to it/s,
		'maintenance keeps a distributed partition that rows refer to');
	is($coordinator->sql($days), '-7 -3 -2 1 2', 'maintenance creates and drops the distributed partitions that nothing refers to');
	is($coordinator->sql('SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM lines), (SELECT count(*) FROM events_default_2)'),
		'40|40|0', 'maintenance of a distributed table strands no row, and nothing cascades');
	is($coordinator->error_of(q{DELETE FROM lines; SET ROLE owner; CALL idgen_maintain()}) . $coordinator->sql($days),
		'-3 -2 1 2', "the owner's run drops a kept partition once nothing refers to it");

	my $late = Idgen::Citus->create('late');
	$coordinator->add_worker($late);
	$coordinator->sql(q{SELECT replicate_reference_tables('block_writes')});
	$coordinator->sql(
		sprintf q{SELECT citus_move_shard_placement(shardid, nodename, nodeport, %s, 'block_writes')
		          FROM citus_shards WHERE table_name = 'events'::regclass LIMIT 1}, $late->address);
	is($coordinator->sql(q{TRUNCATE lines; SELECT count(*) FROM events}), 30, 'a table with a policy can move to a new node');
	is($coordinator->sql(q{SELECT idgen_unset_partitioning('events')}), 't', 'a policy can be unset after its table has moved to a new node');
};

subtest 'a repair that a partitioned table refers to' => sub {
	$coordinator->sql(
		q{SET ROLE owner; SET citus.shard_count = 2;
		  CREATE TABLE heads (tenant int, id bigint, PRIMARY KEY (tenant, id)) PARTITION BY RANGE (id);
		  CREATE TABLE heads_default PARTITION OF heads DEFAULT;
		  CREATE TABLE items (tenant int, id bigint) PARTITION BY RANGE (id); CREATE TABLE items_default PARTITION OF items DEFAULT;
		  SELECT create_distributed_table('heads', 'tenant', colocate_with => 'none'), create_distributed_table('items', 'tenant', colocate_with => 'heads');
		  ALTER TABLE items ADD CONSTRAINT to_head FOREIGN KEY (tenant, id) REFERENCES heads ON DELETE CASCADE;
		  INSERT INTO heads VALUES (1, idgen_bound(now() - interval '1 day')); INSERT INTO items TABLE heads});
	$coordinator->sql(q{SELECT idgen_set_partitioning('heads', '1 day', '1 day')});
	is($coordinator->error_of(q{CALL idgen_maintain('heads')}), '', 'a repair succeeds on a distributed table that a partitioned table refers to');
	is($coordinator->sql('SELECT (SELECT count(*) FROM heads), (SELECT count(*) FROM heads_default_2)'), '1|0',
		'the repair of a distributed table loses no row');
	is($coordinator->sql(q{SELECT convalidated FROM pg_constraint WHERE conrelid = 'items'::regclass AND conparentid = 0}), 't',
		'the foreign key is valid again after the repair of a distributed table');
};

subtest 'migration' => sub {
	my $plan = q{SELECT statement FROM idgen_migration_plan('%s', 'id')};

	$coordinator->sql(
		q{CREATE TABLE wide (tenant int, id bigserial); CREATE TABLE narrow (tenant int, id serial);
		  CREATE TABLE identity (tenant int, id bigint GENERATED ALWAYS AS IDENTITY);
		  SELECT create_distributed_table(t, 'tenant') FROM unnest('{wide, narrow, identity}'::regclass[]) t;
		  CREATE TABLE by_key (id bigserial); SELECT create_distributed_table('by_key', 'id');
		  INSERT INTO by_key DEFAULT VALUES; INSERT INTO wide VALUES (1); INSERT INTO narrow VALUES (1)});
	like($coordinator->error_of(sprintf $plan, 'identity'), qr/55000: .*an identity, which Citus cannot drop/s,
		'a plan refuses an identity of a distributed table');
	like($coordinator->error_of(sprintf $plan, 'narrow'), qr/55000: .*Citus manages its table.*undistribute_table/s,
		'a plan refuses to widen a distributed table');
	like($coordinator->error_of(sprintf $plan, 'by_key'), qr/55000: .*is the distribution column/s, 'a plan refuses the distribution column');

	$coordinator->sql(q{SELECT undistribute_table('narrow');} . sprintf($plan, 'narrow') . qq{ \\gexec\nSELECT create_distributed_table('narrow', 'tenant')});
	$coordinator->sql(q{SELECT undistribute_table('by_key');} . sprintf($plan, 'by_key') . qq{ \\gexec\nSELECT create_distributed_table('by_key', 'id')});
	is($coordinator->sql(q{INSERT INTO by_key DEFAULT VALUES RETURNING id > idgen_span('1 day')}), 't',
		'a distribution column is migrated once its table is undistributed');
	$coordinator->sql(sprintf($plan, 'wide') . ' \gexec');
	is($coordinator->sql("INSERT INTO $_ VALUES (2); SELECT count(*), max(id) > idgen_span('1 day') FROM $_"), '2|t', "$_ is migrated")
	  for qw(wide narrow);
};

done_testing();
