# Nodes that may keep the embedded registry, and Citus in another database.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use Test::More;

my $tables = q{
	CREATE EXTENSION idgen;
	CREATE TABLE orders (id bigint DEFAULT idgen_next(), tenant int);
	SELECT create_distributed_table('orders', 'tenant');
	INSERT INTO orders (tenant) SELECT generate_series(1, 1000);};
my $insert_on_shards = 'SET citus.enable_local_execution = off; INSERT INTO orders (tenant) SELECT tenant FROM orders';

my $first = Idgen::Citus->create('first');
$first->sql("$tables $insert_on_shards");
is($first->sql('SELECT count(DISTINCT id) FROM orders'), 2000, 'a single node makes IDs, also in its sessions to itself');

# In the database "app", the first node coordinates the second and holds shards.
my $second = Idgen::Citus->create('second');
for my $node ($first, $second)
{
	$node->sql('CREATE DATABASE app');
	$node->safe_psql('app', 'CREATE EXTENSION citus');
}
$first->safe_psql(
	'app', sprintf q{SELECT citus_set_coordinator_host(%1$s);
	                 SELECT citus_add_node(%2$s);
	                 SELECT citus_set_node_property(%1$s, 'shouldhaveshards', true); %3$s},
	$first->address, $second->address, $tables);
like($first->error_of($insert_on_shards, 'app'), qr/ID001: .* Citus worker/, 'a worker refuses in any database');
$second->sql('CREATE EXTENSION idgen');
is($second->error_of('SELECT idgen_next()'), '', 'but not in one where it is no worker');

# Only the worker needs the shared registry: the coordinator has datacenter 0 to itself.
$first->sql('CREATE DATABASE ids');
$first->safe_psql('ids', "\\i build/idgen-registry.sql\nSELECT idgen_registry.init('{1}')");
$second->write_registries($first->connstr . ' dbname=ids');
$second->reload;
$second->wait_for_status(q{scope = 'fleet'});
$first->safe_psql('app', $insert_on_shards);
is($first->safe_psql('app', 'SELECT count(DISTINCT id), count(DISTINCT (idgen_parts(id)).datacenter) FROM orders'),
	'2000|2', 'a coordinator that holds shards may keep its embedded registry');

done_testing();
