# A migration holds no lock for work that grows with a table, and what would fail late is refused first.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate wait_for_output outcome_of);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my $orders = q{
	CREATE TABLE orders (id serial PRIMARY KEY, customer_id int, note text);
	INSERT INTO orders (customer_id, note) SELECT 1 + n % 50, n FROM generate_series(1, 500) n;};

# The check sees each row that is written to the copy.  Of every 50th, it counts whether writers were locked out meanwhile.
my $watched = q{
	CREATE SEQUENCE rows_seen; CREATE SEQUENCE rows_under_lock;
	CREATE FUNCTION watch() RETURNS boolean LANGUAGE sql AS $$
		SELECT nextval('public.rows_seen') > 0 WHERE current_setting('application_name') = 'call';
		SELECT nextval('public.rows_under_lock') FROM pg_locks
		WHERE pid = pg_backend_pid() AND relation = to_regclass('public.orders')
		  AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock') LIMIT 1;
		SELECT true $$;
	CREATE TABLE orders (id serial PRIMARY KEY, position int UNIQUE DEFERRABLE INITIALLY DEFERRED CHECK (position % 50 <> 0 OR watch()));
	INSERT INTO orders (position) SELECT generate_series(1, 10000);};

sub backlogs
{
	my $blank = new_database($node, $watched);

	for my $case (
		[ 'an update of every row', 'UPDATE orders SET position = -position' ],
		[ 'an exchange of all rows', 'UPDATE orders SET position = 10001 - position' ],
		[ 'a bulk load', 'INSERT INTO orders (position) SELECT generate_series(10001, 20000)' ])
	{
		my ($name, $write) = @$case;
		my $db = $blank->copy;
		my ($call, $report) = $db->stall_on_snapshot;
		my $writer = $db->begin($write);

		$report->quit;
		wait_for_output($call, qr/has a snapshot.*waiting: Table public.orders is in use/s);
		is($db->error_of(q{SET lock_timeout = '10s'; INSERT INTO orders DEFAULT VALUES}), '', "an insert goes on while the swap waits for $name");
		my $rows = $writer->query_safe('SELECT count(*), sum(id::bigint * position) FROM orders; COMMIT');

		$writer->quit;
		is(outcome_of($call) . $db->sql('SELECT count(*), sum(id * position) FROM orders'), $rows, "the migration ends with $name");
		my ($seen, $locked) = split /\|/, $db->sql('SELECT s.last_value, l.last_value FROM rows_seen s, rows_under_lock l');
		ok($seen >= 200 && $locked < 20, "$name is not copied under a lock") or diag "$locked of $seen rows were";
	}
	return;
}

sub is_refused
{
	my ($db, $cause, $name) = @_;

	like($db->error_of(migrate('dry_run => true')), qr/55000: .*$cause.*HINT: /s, "the dry run refuses $name");
	like($db->error_of(migrate()), qr/55000: .*$cause/s, "the call refuses $name");
	return is($db->key_type . $db->leftovers, 'integer', "nothing is made beside $name");
}

sub forced_row_security
{
	my $force = 'ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY';
	my $blank = new_database($node, "$orders CREATE TABLE lines (order_id int REFERENCES orders); INSERT INTO lines SELECT id FROM orders");
	my $db = $blank->copy(sprintf $force, 'orders');
	my $rows = $db->rows(qw(orders lines));

	is_refused($db, 'Row security is forced', 'forced row security');
	is_refused($blank->copy(sprintf $force, 'lines'), 'public.lines', 'forced row security on a referring table');

	$node->sql('ALTER ROLE owner BYPASSRLS');
	$db->sql(migrate());
	$node->sql('ALTER ROLE owner NOBYPASSRLS');
	is($db->rows(qw(orders lines)) . $db->key_type . $db->leftovers, "${rows}bigint", 'with BYPASSRLS every row is copied');
	return is($db->sql('SELECT count(*) FROM orders'), 0, 'row security is still forced after a migration');
}

sub with_customers
{
	my ($setup) = @_;
	my $db = new_database($node, $orders);

	$db->as_superuser(
		qq{CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers SELECT generate_series(1, 50);
		   ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers;
		   ALTER TABLE customers OWNER TO other; GRANT REFERENCES ON customers TO owner; $setup});
	return $db;
}

# To lock a row is to change its xmax.
sub locks_no_customer
{
	my ($db, $name) = @_;
	my $lockers = 'SELECT array_agg(xmax ORDER BY id) FROM customers';
	my $before = $db->as_superuser($lockers);

	is($db->error_of(migrate()) . $db->key_type . $db->leftovers, 'bigint', "the migration ends with valid keys, given $name");
	return is($db->as_superuser($lockers), $before, "no referenced row is locked, given $name");
}

sub foreign_keys
{
	my $guard = 'ALTER TABLE customers ENABLE ROW LEVEL SECURITY';

	is_refused(with_customers(''), 'orders_customer_id_fkey', 'a key to a table that the owner may not read');
	is_refused(with_customers("GRANT SELECT ON customers TO owner; $guard"), 'orders_customer_id_fkey', "a key to another role's table with row security");
	is_refused(with_customers("ALTER TABLE customers OWNER TO owner; $guard, FORCE ROW LEVEL SECURITY"), 'orders_customer_id_fkey', 'a key to a table with forced row security');
	locks_no_customer(with_customers('GRANT SELECT ON customers TO owner'), 'the right to read');

	my $db = with_customers('GRANT pg_read_all_data TO owner');
	locks_no_customer($db, 'pg_read_all_data');
	is($db->error_of(q{CALL idgen_partition_table('orders', '1 day')}) . $db->leftovers, '', 'an owner in pg_read_all_data partitions the table');
	is($db->error_of(q{SELECT idgen_set_partitioning('orders', '1 day', retain => '9 days')}), '', 'an owner in pg_read_all_data sets a policy');
	return $node->sql('REVOKE pg_read_all_data FROM owner');
}

# A superuser makes each of these.  The query shows that it still does its work.
sub late_failures
{
	my $blank = new_database($node, $orders);
	my $insert = 'INSERT INTO orders (note) VALUES (NULL) RETURNING';

	$blank->as_superuser(
		q{CREATE SCHEMA closed; CREATE SEQUENCE closed.tickets; CREATE SEQUENCE tickets; GRANT SELECT ON orders TO other;
		  CREATE FUNCTION closed.sign() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.note := 'signed'; RETURN NEW; END$$;
		  CREATE FUNCTION closed.is_small(bigint) RETURNS boolean IMMUTABLE RETURN $1 < 4;
		  CREATE FUNCTION fold(text) RETURNS text IMMUTABLE RETURN lower($1);
		  CREATE FUNCTION sort_key(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN fold($1); END'});

	for my $case (
		[ 'a trigger from a closed schema', 'CREATE TRIGGER sign BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION closed.sign()', "$insert note", 'signed' ],
		[ 'a trigger whose function the owner may not call',
		  'GRANT USAGE ON SCHEMA closed TO owner; CREATE TRIGGER sign BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION closed.sign();
		   REVOKE ALL ON FUNCTION closed.sign FROM PUBLIC', "$insert note", 'signed' ],
		[ 'a policy from a closed schema', 'ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON orders USING (closed.is_small(id))',
		  'SET ROLE other; SELECT count(*) FROM orders', 3 ],
		[ "a default from another role's sequence", q{ALTER TABLE orders ALTER customer_id SET DEFAULT nextval('tickets')}, "$insert customer_id", 1 ],
		[ "a key from another role's sequence", q{ALTER SEQUENCE tickets AS int; ALTER TABLE orders ALTER id SET DEFAULT nextval('tickets')},
		  q{SELECT count(*) FROM orders}, 500 ],
		[ 'a default from a sequence in a closed schema', q{ALTER TABLE orders ALTER customer_id SET DEFAULT nextval('closed.tickets')}, "$insert customer_id", 1 ],
		[ 'an index from a closed schema', 'CREATE INDEX ON orders (closed.is_small(id))', 'SELECT count(*) FROM orders WHERE closed.is_small(id)', 3 ],
		[ 'an index that relies on the search_path',
		  'ALTER FUNCTION sort_key SET search_path = public; CREATE INDEX ON orders (sort_key(note)); ALTER FUNCTION sort_key RESET ALL',
		  q{SELECT id FROM orders WHERE sort_key(note) = '7'}, 7 ])
	{
		my ($name, $setup, $query, $result) = @$case;
		my $db = $blank->copy;

		$db->as_superuser($setup);
		my $is_refused = $db->error_of(migrate('dry_run => true'));
		my $error = $db->error_of(migrate());

		note $name, $is_refused ? ' is refused' : ' is carried over';
		like($is_refused . $error, $is_refused ? qr/55000: .*55000: /s : qr/^\z/, "$name works, or both the dry run and the call refuse it");
		is($db->as_superuser($query) . $db->leftovers, $result, "$name still works, and nothing is left over");
	}
	return;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE other');

		subtest 'backlogs' => \&backlogs;
		subtest 'forced row security' => \&forced_row_security;
		subtest 'foreign keys' => \&foreign_keys;
		subtest 'late failures' => \&late_failures;
	},
	conf => 'autovacuum = off');
done_testing();
