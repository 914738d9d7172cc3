# A Citus worker makes no IDs until the cluster has a shared registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use Idgen::Example qw(example);
use Test::More;

my $refusal = qr/ID001: cannot make an ID: a Citus worker needs a shared registry/;
my $insert_on_workers = 'INSERT INTO orders (tenant) SELECT tenant FROM tenants';

# idgen joins a cluster that is already running in the database "postgres".
my ($coordinator, @workers) = Idgen::Citus->create_cluster(libraries => 'citus');
for my $node ($coordinator, @workers)
{
	$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'citus, idgen'});
	$node->restart;
}
$coordinator->sql(
	q{CREATE EXTENSION idgen;
	  CREATE TABLE tenants (tenant int);
	  CREATE TABLE orders (id bigint DEFAULT idgen_next(), tenant int);
	  SELECT create_distributed_table('tenants', 'tenant'), create_distributed_table('orders', 'tenant');
	  INSERT INTO tenants SELECT generate_series(1, 300000)});

like($coordinator->error_of($insert_on_workers), $refusal, 'with default settings, INSERT ... SELECT is refused');
like($coordinator->error_of('ALTER TABLE tenants ADD id bigint DEFAULT idgen_next()'), $refusal, 'so is ADD COLUMN');
like($workers[0]->error_of('INSERT INTO orders (tenant) VALUES (1)'), $refusal, 'and an insert through a worker');
is($coordinator->sql('SELECT count(*) FROM orders'), 0, 'nothing was stored');
is($workers[0]->status('state'), 'no_lease', 'a worker\'s status shows that it has no lease');
is($coordinator->error_of('INSERT INTO orders (tenant) VALUES (1)'), '', 'the coordinator makes IDs');

$coordinator->sql('SELECT stop_metadata_sync_to_node(' . $_->address . ')') for @workers;
is($workers[0]->sql('TABLE pg_dist_local_group'), 0, 'without metadata, a worker is in the coordinator\'s group');
like($coordinator->error_of($insert_on_workers), $refusal, 'and still refuses');

$workers[0]->sql('ALTER SYSTEM SET idgen.require_shared = on; SELECT pg_reload_conf()');
$workers[0]->wait_for_status(q{state = 'no_lease'});
like($workers[0]->error_of('SELECT idgen_next()'), qr/ID001: .*require_shared/s, 'with idgen.require_shared, it refuses its own clients too');
$coordinator->sql('SELECT start_metadata_sync_to_all_nodes()');

my $statements = example('fleet', 'sql', qr/COORDINATOR/);
$coordinator->run_setup($statements);
$_->wait_until(q{current_setting('idgen.registry') <> ''}) for $coordinator, @workers;
is($coordinator->error_of($insert_on_workers), '', 'the statements in the manual cure it');

my $late = Idgen::Citus->create('late');
$late->sql('CREATE EXTENSION idgen');
my $session = $late->background_psql('postgres', on_error_stop => 0);
like($session->query_safe('SELECT idgen_next()'), qr/^\d+$/, 'a node outside the cluster makes IDs');
$coordinator->add_worker($late);
$session->query('SELECT idgen_next()');
is($session->query('\echo :LAST_ERROR_SQLSTATE') =~ s/\s.*//sr, 'ID001', 'once it joins, even an open session refuses');
$session->quit;

$coordinator->sql(q{SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes')});
like($coordinator->error_of($insert_on_workers), $refusal, 'so do its shards');
$coordinator->run_setup(join "\n", (split /\n/, $statements)[ -2, -1 ]);
$late->wait_until(q{current_setting('idgen.registry') <> ''});
is($coordinator->error_of($insert_on_workers), '', 'the last two statements cover it');

$late->sql('ALTER SYSTEM RESET idgen.registry; SELECT pg_reload_conf()');
$late->wait_until(q{current_setting('idgen.registry') = ''});
like($coordinator->error_of($insert_on_workers), $refusal, 'a worker that loses the setting refuses again');

is($coordinator->sql('SELECT count(*), count(DISTINCT id) FROM orders'), '600001|600001', 'no ID repeats');

done_testing();
