# The SQL of the manual's pages on adopting a database, and backfilled IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $node = Idgen::Node->create('backfill');
my ($route, $tables, $choice, $dry_run, $progress, $undo, $revert, $widen, $migrate, $read_plan, $run_plan, $backfill, $sliced, $partition, @untested) =
  map { doc_blocks("docs/$_.md", 'sql') } qw(migration single-table backfill partition-existing);

is(scalar @untested, 0, 'every SQL block of the pages on adoption is run');

$node->sql('CREATE DATABASE whole');
is( $node->safe_psql('whole', "CREATE EXTENSION idgen; $tables $dry_run $choice $progress $route $revert $widen INSERT INTO orders DEFAULT VALUES RETURNING id") =~ s/.*\n//sr,
	1, 'the examples adopt a whole database, and revert its key');

# 6,000 rows at one instant, and 20,000 that share milliseconds and run against the order of their keys
$node->sql(
	$tables . q{
	INSERT INTO orders (created_at) SELECT '2024-02-29 10:00:00.0005+00' FROM generate_series(1, 6000);
	INSERT INTO orders (created_at)
	SELECT timestamptz '2024-02-29 10:00:03+00' - n * interval '300 us' FROM generate_series(1, 20000) n;
	INSERT INTO order_lines SELECT id, id FROM orders WHERE id % 10 = 0});

$node->sql("$migrate $undo $read_plan $run_plan");
$node->sql(
	q{CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE triggered_action_exception; END';
	  CREATE TRIGGER normal BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION refuse();
	  CREATE TRIGGER always BEFORE UPDATE ON order_lines EXECUTE FUNCTION refuse();
	  CREATE TRIGGER disabled BEFORE UPDATE ON order_lines EXECUTE FUNCTION refuse();
	  ALTER TABLE order_lines ENABLE ALWAYS TRIGGER always, DISABLE TRIGGER disabled;
	  INSERT INTO orders VALUES (4063232, '2024-03-01'), (-1, '1999-01-01'), (-2, NULL)});
my $live = $node->sql('INSERT INTO orders DEFAULT VALUES RETURNING id');
like($node->error_of($backfill =~ s/^SET CONSTRAINTS/SET LOCAL statement_timeout = 1; SELECT pg_sleep(60); $&/mr), qr/57014/,
	'a backfill can be stopped by statement_timeout');
$node->sql($backfill) for 1, 2;

is($node->sql(q{SELECT string_agg(tgenabled::text, '' ORDER BY tgname) FROM pg_trigger WHERE tgfoid = 'refuse'::regproc}), 'ADO',
	'a backfill neither fires nor changes triggers');
cmp_ok($node->sql(q{SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'order_lines'}), '<', 100,
	'a backfill does not scan the references for each row');
is($node->sql(q{SELECT min(idgen_timestamp(new_id))::date, count(*) FROM order_ids WHERE old_id < 0}), '2020-01-02|2', 'missing times sort above all serial keys');

is( $node->sql(
		q{SELECT count(DISTINCT id), bool_and(idgen_timestamp(id) = date_trunc('milliseconds', created_at)),
				 bool_and(id > previous), bool_and((idgen_parts(id)).datacenter = 31)
		  FROM (SELECT *, lag(id) OVER (ORDER BY created_at, old_id) AS previous
				FROM orders JOIN order_ids ON id = new_id WHERE old_id > 0) o}),
	'26001|t|t|t',
	'old rows have distinct, ordered IDs in datacenter 31 that carry their own time');
is($node->sql('SELECT max(id) FROM orders'), $live, 'a row made after the migration keeps its ID');
is($node->sql('SELECT count(*) FROM order_lines JOIN order_ids ON (order_id, item) = (new_id, old_id::text)'),
	2600, 'references follow their rows through a backfill');
is($node->sql("$partition $partition SELECT count(*) FROM orders_old"), 26004, 'a backfilled table can be partitioned, twice');

like($node->error_of('CREATE INDEX CONCURRENTLY ON orders (created_at)'), qr/0A000/, 'CREATE INDEX CONCURRENTLY fails on the partitioned table');
like(slurp_file('docs/partition-existing.md'), qr/^[|] `CREATE INDEX CONCURRENTLY` [|] It fails/m, 'the manual says that CREATE INDEX CONCURRENTLY fails');
is( $node->sql(
		q{SELECT format('CREATE INDEX CONCURRENTLY ON %s (created_at)', partition) FROM idgen_partitions('orders') \gexec
		  CREATE INDEX ON orders (created_at);
		  SELECT count(*) FROM pg_indexes WHERE tablename = 'orders_old' AND indexdef LIKE '%(created_at)'}),
	1, "the manual's way to index a partitioned table builds no index twice");

my $time = q{'2023-05-01 12:00+00'};

is($node->sql($sliced), $node->sql("SELECT idgen_backfill_id($time, 2 * 16384 + 1)"), 'a slice is a run of ordinals');
is( $node->sql(
		qq{SELECT count(DISTINCT id), min(id) = idgen_make($time, 992, 0), max(id) = idgen_make($time, 1023, 4093)
		   FROM generate_series(1, 3) slice, generate_series(1, 43690) n, idgen_backfill_id($time, n, slice, 3) id}),
	'131070|t|t',
	'full slices neither overlap nor leave the datacenter');
is($node->sql("SELECT idgen_backfill_id($time, 131072) + 1 = idgen_bound(timestamptz $time + '1 ms')"),
	't', 'the last ordinal is the last ID of its millisecond');

for my $case (
	[ q{'2019-12-31 23:59:59.9999+00', 1}, 'ID003' ],
	[ q{'infinity', 1}, 'ID003' ],
	[ 'NULL, 1', '22004' ],
	[ "$time, NULL", '22004' ],
	[ "$time, 0", '22003' ],
	[ "$time, 131073", '22003' ],
	[ "$time, 43691, 1, 3", '22003' ],
	[ "$time, 1, 0, 3", '22023' ],
	[ "$time, 1, 4, 3", '22023' ],
	[ "$time, 1, 1, 131073", '22023' ])
{
	my ($arguments, $sqlstate) = @$case;
	like($node->error_of("SELECT idgen_backfill_id($arguments)"), qr/ERROR:  $sqlstate:/, "idgen_backfill_id($arguments) is refused");
}

done_testing();
