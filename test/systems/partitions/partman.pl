# A key that pg_partman partitions by is not migrated until it lets go.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Test::More;

my $node = Idgen::Node->create('partman');
my $plan = q{SELECT statement FROM idgen_migration_plan('readings', 'id')};

$node->sql(
	q{CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
	  CREATE TABLE readings (id bigserial PRIMARY KEY) PARTITION BY RANGE (id);
	  SELECT partman.create_parent(p_parent_table => 'public.readings', p_control => 'id', p_interval => '1000',
	                               p_type => CASE WHEN extversion LIKE '4.%' THEN 'native' ELSE 'range' END)
	  FROM pg_extension WHERE extname = 'pg_partman';
	  UPDATE partman.part_config SET retention = '5000', retention_keep_table = false;
	  INSERT INTO readings SELECT FROM generate_series(1, 2500);
	  CREATE ROLE other});

like($node->error_of($plan), qr/55000: .*pg_partman partitions by column public.readings.id.*part_config/s, 'it is refused');
like($node->error_of("SET ROLE other; $plan"), qr/pg_partman may partition by/, 'also where its settings cannot be read');
$node->sql(
	qq{DELETE FROM partman.part_config; SELECT idgen_set_partitioning('readings', '1 day', retain => '1 day');
	   $plan \\gexec
	   INSERT INTO readings DEFAULT VALUES; CALL idgen_maintain(trust_clock => true)});
is($node->sql('SELECT count(*), max(id) > idgen_span($$1 day$$) FROM readings'), '2501|t', 'the way round keeps every row');

done_testing();
