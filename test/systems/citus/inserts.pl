# Every way of inserting, and a rebalance under load, with one shared registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use Idgen::Figure qw(record_figure);
use Idgen::Load;
use Idgen::Util qw(duplicates);
use Test::More;

my ($coordinator, @workers) = Idgen::Citus->create_cluster;
$coordinator->sql('CREATE EXTENSION idgen');
$coordinator->share_registry(@workers);

# No index is unique on the ID alone, so a duplicate would be stored.
$coordinator->sql(
	q{CREATE TABLE tenants (tenant int PRIMARY KEY, other int);
	  CREATE TABLE orders (id bigint DEFAULT idgen_next(), tenant int, PRIMARY KEY (tenant, id));
	  CREATE TABLE by_id (LIKE orders INCLUDING ALL);
	  CREATE TABLE reference (LIKE orders INCLUDING ALL);
	  SELECT create_distributed_table('tenants', 'tenant'), create_distributed_table('orders', 'tenant'),
	         create_distributed_table('by_id', 'id'), create_reference_table('reference');
	  INSERT INTO tenants SELECT n, 300001 - n FROM generate_series(1, 300000) n;
	  CREATE FUNCTION add_order(tenant int) RETURNS void LANGUAGE plpgsql AS
	      'BEGIN INSERT INTO public.orders (tenant) VALUES ($1); END';
	  SELECT create_distributed_function('add_order(int)', 'tenant', colocate_with => 'orders');
	  CREATE VIEW all_ids AS SELECT id FROM orders UNION ALL SELECT id FROM by_id UNION ALL SELECT id FROM reference});

my $prepared = 'PREPARE p (int) AS INSERT INTO orders (tenant) VALUES ($1);' . join '', map { "EXECUTE p ($_);" } 1 .. 20;
my @ways = (
	[ 'one row', 1, 'INSERT INTO orders (tenant) VALUES (1)' ],
	[ 'several rows', 3, 'INSERT INTO orders (tenant) VALUES (1), (2), (3)' ],
	[ 'a prepared statement', 20, $prepared ],
	[ 'ON CONFLICT', 2, 'INSERT INTO orders (tenant) VALUES (1), (2) ON CONFLICT DO NOTHING' ],
	[ 'COPY', 1000, join "\n", 'COPY orders (tenant) FROM STDIN;', 1 .. 1000, "\\.\n" ],
	[ 'a query on the coordinator', 10_000, 'INSERT INTO orders (tenant) SELECT generate_series(1, 10000)' ],
	[ 'a query on the shards', 300_000, 'INSERT INTO orders (tenant) SELECT tenant FROM tenants' ],
	[ 'a repartitioned query', 50_000, 'INSERT INTO orders (tenant) SELECT other FROM tenants WHERE tenant <= 50000' ],
	[ 'batches', 500, 'INSERT INTO orders SELECT unnest(idgen_next_batch(5)), tenant FROM tenants WHERE tenant <= 100' ],
	[ 'a distributed function', 10, join '', map { "SELECT add_order($_);" } 1 .. 10 ],
	[ 'a table distributed by ID', 2, 'INSERT INTO by_id (tenant) VALUES (1), (2)' ],
	[ 'the same, from a query', 10_000, 'INSERT INTO by_id (tenant) SELECT tenant FROM tenants WHERE tenant <= 10000' ],
	[ 'a reference table', 2, 'INSERT INTO reference (tenant) VALUES (1), (2)' ],
	[ 'the same, from a query', 100, 'INSERT INTO reference (tenant) SELECT tenant FROM tenants WHERE tenant <= 100' ],
	[ 'the same, from itself', 2, 'INSERT INTO reference (tenant) SELECT generate_series(1, 2) FROM (SELECT FROM reference LIMIT 1) r' ]);

my $expected = 0;
for my $way (@ways)
{
	my ($name, $rows, $sql) = @$way;
	my @errors = map { $_->error_of($sql) } $coordinator, $workers[0];

	is_deeply(\@errors, [ '', '' ], "$name, through the coordinator and through a worker");
	$expected += $rows * grep { !$_ } @errors;
}
like(
	$coordinator->error_of(
		'MERGE INTO orders o USING tenants t ON o.tenant = t.tenant WHEN NOT MATCHED THEN INSERT (tenant) VALUES (t.tenant)'),
	qr/non-IMMUTABLE functions/,
	'Citus itself refuses a volatile default in MERGE');
is($coordinator->sql('SELECT count(*) FROM all_ids'), $expected, 'every row is stored');
is($coordinator->sql(q{SELECT count(DISTINCT result) FROM run_command_on_placements('reference', 'SELECT sum(id) FROM %s')}),
	1, 'the copies of the reference table agree');
$coordinator->sql('ALTER TABLE reference ADD added bigint DEFAULT idgen_next()');
is($coordinator->sql(q{SELECT count(DISTINCT result) FROM run_command_on_placements('reference', 'SELECT sum(added) FROM %s')}),
	3, 'but, as the manual warns, each copy evaluates the default of ADD COLUMN for itself');
$coordinator->sql('ALTER TABLE reference DROP added');

# A third worker joins, and takes over shards while every node inserts.
my $late = Idgen::Citus->create('late');
$late->write_registries($coordinator->sql('SHOW idgen.registry'));
$late->reload;

my $insert = 'INSERT INTO orders (tenant) SELECT tenant FROM tenants WHERE tenant <= 20 RETURNING id';
my @loads = map { Idgen::Load->launch($_, $insert) } $coordinator, @workers;
$_->wait_for_ids for @loads;
$coordinator->add_worker($late);
$coordinator->sql(q{SELECT rebalance_table_shards(shard_transfer_mode => 'force_logical')});
$_->wait_for_ids for @loads;
$_->stop for @loads;

cmp_ok($late->status('ids_issued'), '>', 0, 'the new worker makes IDs for the shards that it took');
is(scalar(grep { /ID00\d/ } map { $_->errors } @loads), 0, 'idgen refused no insert during the rebalance');
is(duplicates(map { $_->ids } @loads), 0, 'clients received no ID twice');

$coordinator->sql('ALTER TABLE tenants ADD id bigint DEFAULT idgen_next()');
my ($ids, $duplicates) = split /[|]/,
  $coordinator->sql('SELECT count(id), count(id) - count(DISTINCT id) FROM (TABLE all_ids UNION ALL SELECT id FROM tenants) ids');
record_figure('IDs stored', $ids, 'IDs');
record_figure('Duplicates', $duplicates, 'IDs');
is($duplicates, 0, 'no stored ID repeats, with those of ADD COLUMN');

done_testing();
