# Writers at each isolation level work on a table while it is widened and then partitioned.  Each transaction does
# the same to a ledger that no migration touches, and readers compare the two.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Idgen::Traffic;
use Test::More;

my $seed = $ENV{IDGEN_SEED} // 1;
my $rows = $ENV{IDGEN_ROWS} // 5000;
my $tables = qq{
	CREATE TABLE orders (id serial PRIMARY KEY, amount int NOT NULL);
	CREATE TABLE lines (order_id int NOT NULL REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE, amount int);
	CREATE INDEX ON lines (order_id);
	CREATE TABLE ledger (id bigint PRIMARY KEY, amount int, lines int);
	INSERT INTO orders (amount) SELECT generate_series(1, $rows);
	INSERT INTO lines TABLE orders;
	INSERT INTO ledger SELECT *, 1 FROM orders;
	CREATE VIEW differences AS
	SELECT * FROM (SELECT id, amount, (SELECT count(*) FROM lines WHERE order_id = id)::int AS lines FROM orders) o FULL JOIN ledger l USING (id, amount, lines)
	WHERE o.id IS NULL OR l.id IS NULL;
	ANALYZE};

my @writes = (
	'WITH o AS (INSERT INTO orders (amount) VALUES (:n) RETURNING *) INSERT INTO ledger SELECT *, 0 FROM o',
	'WITH o AS (UPDATE orders SET amount = amount + 1 WHERE id = :n RETURNING id) UPDATE ledger SET amount = amount + 1 WHERE id IN (TABLE o)',
	'WITH o AS (UPDATE orders SET id = -id WHERE id IN (:n, -:n) RETURNING -id) UPDATE ledger SET id = -id WHERE id IN (TABLE o)',
	'WITH o AS (DELETE FROM orders WHERE id = :n AND :n % 4 = 0 RETURNING id) DELETE FROM ledger WHERE id IN (TABLE o)',
	'WITH l AS (INSERT INTO lines SELECT * FROM orders WHERE id = :n FOR UPDATE RETURNING order_id) UPDATE ledger SET lines = lines + 1 WHERE id IN (TABLE l)',
	'SAVEPOINT s; DELETE FROM orders WHERE id = :n; ROLLBACK TO s',
	'SELECT 1 / (count(*) = 0)::int FROM differences');

# A transaction takes its snapshot some time before its first lock.
my @scripts = map {
	my $level = $_;
	map { "\\set n random(1, $rows)\n\\set ms random(0, 20)\nBEGIN ISOLATION LEVEL $level;\nSELECT 1;\n\\sleep :ms ms\n$_;\nCOMMIT;" } @writes
} 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE';

sub adopt
{
	my ($node, $mistake) = @_;
	my $db = new_database($node, $tables);

	$db->as_superuser($mistake) if $mistake;
	my $traffic = Idgen::Traffic->start($node, \@scripts, database => $db->name, flags => [ "--random-seed=$seed", '--max-tries=50' ]);
	my $error = $db->error_of(qq{CALL idgen_migrate('orders', 'id', batch_rows => $rows / 10, pause => '30 ms'); CALL idgen_partition_table('orders', '1 day')});
	my @errors = grep { !/could not serialize/ } $traffic->stop;

	note(scalar($traffic->durations) . " transactions, seed $seed");
	return join "\n", grep { $_ } $error, @errors, $db->sql('TABLE differences LIMIT 5'), $db->leftovers;
}

in_each_edition(
	sub {
		my ($node, $edition) = @_;

		is(adopt($node), '', 'no write is lost, no reader misses a row, and no transaction fails but to be serialized');
		isnt(
			adopt(
				$node, q{
				SELECT replace(pg_get_functiondef('idgen_internal.start_logging'::regproc), 'INSERT OR UPDATE OR DELETE', 'INSERT OR DELETE') \gexec}),
			'', 'a migration that does not log updates is caught') if $edition eq 'C';
	});
done_testing();
