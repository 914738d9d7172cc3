# A hypertable's range key is not migrated while that would cost its rows.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Test::More;

my $node = Idgen::Node->create('timescaledb',
	conf => "shared_preload_libraries = 'timescaledb, idgen'\ntimescaledb.max_background_workers = 0");
my $plan = q{SELECT statement FROM idgen_migration_plan('readings', 'id')};

# Debian's build lacks add_retention_policy(), so its job is entered as that would do it.
$node->sql(
	q{CREATE EXTENSION timescaledb;
	  CREATE TABLE readings (id bigserial PRIMARY KEY);
	  SELECT create_hypertable('readings', by_range('id', 500));
	  INSERT INTO readings SELECT FROM generate_series(1, 1000);
	  INSERT INTO _timescaledb_catalog.bgw_job (application_name, schedule_interval, max_runtime, max_retries, retry_period,
	                                            proc_schema, proc_name, scheduled, hypertable_id, config)
	  SELECT 'Retention Policy', '1 day', '5 min', -1, '5 min', '_timescaledb_functions', 'policy_retention', false, id,
	         jsonb_build_object('hypertable_id', id, 'drop_after', 100000)
	  FROM _timescaledb_catalog.hypertable});

my $error = $node->error_of($plan);
like($error, qr/55000: .*retention policy would then drop every old row.*remove_retention_policy/s, 'a retention policy is refused');
like($error, qr/chunks, 500 wide, would hold less than a second.*set_chunk_time_interval/s, 'so are chunks that suit a sequence');

$node->sql(q{SELECT set_chunk_time_interval('readings', idgen_span('1 day'))});
like($node->error_of($plan), qr/retention policy/, 'wide chunks do not excuse the policy');

$node->sql(
	qq{DELETE FROM _timescaledb_catalog.bgw_job WHERE proc_name = 'policy_retention';
	   $plan \\gexec
	   INSERT INTO readings DEFAULT VALUES});
is($node->sql(q{SELECT count(*), max(id) > idgen_span('1 day') FROM readings}), '1001|t', 'the way round keeps every row');
is($node->sql(q{SELECT FROM drop_chunks('readings', older_than => idgen_now() - 100000); SELECT count(*) FROM readings}),
	1, 'which the policy would not have done');

done_testing();
