# What hangs on an ordinary table is carried over: the result is what a key that was always wide would give.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my $plan = q{SELECT statement FROM idgen_migration_plan('orders', 'id') \gexec};
my $partition = q{CALL idgen_partition_table('orders', '1 day')};

sub shop
{
	my ($setup, $width) = @_;
	my ($key, $reference) = $width ? qw(bigserial bigint) : qw(serial int);

	return new_database(
		$node, qq{
		CREATE TABLE orders (id $key PRIMARY KEY, note text); CREATE TABLE lines (order_id $reference REFERENCES orders ON UPDATE CASCADE);
		INSERT INTO orders (note) SELECT generate_series(1, 100); INSERT INTO lines SELECT id FROM orders;
		$setup});
}

# Each case has its definitions, a query, its result, and whether the locking plan can do it too.
my %cases = (
	'triggers with UPDATE OF and WHEN' => [
		q{CREATE TABLE fired (name text);
		  CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO public.fired VALUES (TG_NAME || TG_ARGV[0]); RETURN NULL; END$$;
		  CREATE TRIGGER a AFTER UPDATE OF id ON orders FOR EACH ROW EXECUTE FUNCTION fire('''');
		  CREATE TRIGGER b AFTER UPDATE ON lines FOR EACH ROW WHEN (OLD.order_id <> NEW.order_id) EXECUTE FUNCTION fire('');
		  CREATE CONSTRAINT TRIGGER c AFTER UPDATE OF id ON orders INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.id < 0) EXECUTE FUNCTION fire('');
		  CREATE TRIGGER disabled AFTER UPDATE OF id ON orders EXECUTE FUNCTION fire('');
		  ALTER TABLE orders DISABLE TRIGGER disabled, ENABLE ALWAYS TRIGGER a; COMMENT ON TRIGGER a ON orders IS 'kept'},
		q{UPDATE orders SET note = ''; UPDATE orders SET id = -1 WHERE id = 1; SELECT string_agg(name, ' ' ORDER BY name) FROM fired},
		q{a' b c}, 'plan'
	],
	'columns that are generated from the key' => [
		q{ALTER TABLE orders ADD label text GENERATED ALWAYS AS ('#' || id::text) STORED; CREATE INDEX ON orders (label);
		  ALTER TABLE lines ADD next bigint GENERATED ALWAYS AS (order_id + 1) STORED},
		q{INSERT INTO orders DEFAULT VALUES RETURNING label = '#' || id; SELECT label, next FROM orders JOIN lines ON order_id = id WHERE id = 7},
		"t\n#7|8"
	],
	'a view with triggers, rules and defaults' => [
		q{CREATE VIEW notes AS SELECT id, upper(note) AS note FROM orders; ALTER VIEW notes ALTER note SET DEFAULT 'none';
		  CREATE FUNCTION add_note() RETURNS trigger LANGUAGE plpgsql AS
		  $$BEGIN INSERT INTO public.orders (note) VALUES (NEW.note) RETURNING id INTO NEW.id; RETURN NEW; END$$;
		  CREATE TRIGGER add_note INSTEAD OF INSERT ON notes FOR EACH ROW EXECUTE FUNCTION add_note();
		  CREATE RULE keep AS ON DELETE TO notes DO INSTEAD UPDATE orders SET note = 'gone' WHERE id = OLD.id},
		'INSERT INTO notes DEFAULT VALUES RETURNING id > 2^60, note; DELETE FROM notes WHERE id = 1; SELECT note FROM notes WHERE id = 1',
		"t|none\nGONE", 'plan'
	],
	'functions that return or take the rows of a view' => [
		q{CREATE VIEW notes AS TABLE orders;
		  CREATE FUNCTION newest() RETURNS SETOF notes LANGUAGE sql AS 'SELECT * FROM public.notes ORDER BY id DESC LIMIT 1';
		  CREATE FUNCTION is_new(notes) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN $1.id > 2^60; END';
		  CREATE VIEW latest AS SELECT n.id, is_new(n) FROM newest() n;
		  REVOKE ALL ON FUNCTION newest FROM PUBLIC; GRANT EXECUTE ON FUNCTION newest TO web; COMMENT ON FUNCTION newest IS 'kept'},
		'INSERT INTO orders DEFAULT VALUES; SELECT is_new FROM latest',
		't', 'plan'
	],
	'routines with standard bodies' => [
		q{CREATE FUNCTION highest() RETURNS bigint STABLE SECURITY DEFINER SET work_mem = '1MB' RETURN (SELECT max(id) FROM orders);
		  CREATE PROCEDURE place() BEGIN ATOMIC INSERT INTO orders (note) VALUES ('new'); INSERT INTO lines VALUES (highest()); END;
		  CREATE VIEW top AS SELECT highest()},
		'CALL place(); SELECT max(order_id) > 2^60, max(order_id) = (TABLE top) FROM lines',
		't|t', 'plan'
	],
	'materialized views' => [
		q{CREATE MATERIALIZED VIEW totals WITH (fillfactor = 70) AS SELECT id, count(*) FROM orders JOIN lines ON order_id = id GROUP BY id;
		  CREATE UNIQUE INDEX by_id ON totals (id); GRANT SELECT ON totals TO web; COMMENT ON MATERIALIZED VIEW totals IS 'kept';
		  CREATE VIEW big_totals AS SELECT id FROM totals WHERE id > 90;
		  CREATE MATERIALIZED VIEW top_total AS SELECT max(id) FROM big_totals;
		  CREATE MATERIALIZED VIEW notes AS SELECT note FROM orders;
		  CREATE MATERIALIZED VIEW unfilled AS SELECT id FROM orders WITH NO DATA},
		q{SELECT max, (SELECT count(*) FROM notes), (SELECT relispopulated FROM pg_class WHERE relname = 'unfilled') FROM top_total;
		  WITH o AS (INSERT INTO orders DEFAULT VALUES RETURNING id) INSERT INTO lines TABLE o;
		  REFRESH MATERIALIZED VIEW CONCURRENTLY totals; REFRESH MATERIALIZED VIEW top_total; SELECT max > 2^60 FROM top_total},
		"100|100|f\nt"
	]);

sub carried_over
{
	my ($name) = @_;
	my ($setup, $query, $result, $has_plan) = @{ $cases{$name} };
	my $narrow = shop($setup);
	my $expected = shop("$setup;" . migrate(), 'wide')->schema;

	for my $route ([ 'idgen_migrate', migrate() ], $has_plan ? [ 'the locking plan', $plan ] : ())
	{
		my $db = $narrow->copy($route->[1]);

		is_deeply($db->schema, $expected, "$route->[0] keeps the definitions of $name");
		is($db->leftovers . $db->sql($query), $result, "after $route->[0], $name work");
	}

	my $db = $narrow->copy(migrate() . "; $partition");
	return is($db->leftovers . $db->sql($query), $result, "after idgen_partition_table, $name work");
}

# The view's query waits for an advisory lock.
sub readable_view
{
	my $db = shop(
		q{CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT true';
		  CREATE MATERIALIZED VIEW totals AS SELECT id FROM orders WHERE (SELECT gate())});
	my $read = q{SET lock_timeout = '10s'; SELECT count(*), pg_typeof(min(id)) FROM totals};
	my ($call, $report) = $db->stall_on_snapshot;
	my $gate = $db->begin('SELECT pg_advisory_xact_lock(1)');

	is($db->sql($read), '100|integer', 'a materialized view is readable before the swap');
	$report->quit;
	$node->wait_until(q{wait_event = 'advisory' FROM pg_stat_activity WHERE application_name = 'call'});
	is($db->sql($read), '100|integer', 'a materialized view is readable while its successor is filled');
	is($db->sql(q{SET lock_timeout = '10s'; INSERT INTO orders DEFAULT VALUES RETURNING id > 2^60}), 't',
		'the table takes IDs while a materialized view is rebuilt');
	like($db->sql('SELECT stage FROM idgen_migrations'), qr/^refreshing$/m, 'idgen_migrations shows the refresh');

	$call->finish('INT');
	$gate->quit;
	is($db->sql($read), '100|integer', 'a materialized view is readable after a cancel');
	$db->sql(migrate());
	return is($db->sql($read) . $db->leftovers, '101|bigint', 'the same call rebuilds a materialized view after a cancel');
}

sub narrow_results
{
	my $db = shop('CREATE FUNCTION highest() RETURNS int RETURN (SELECT max(id) FROM orders)');

	return like($db->messages_of(migrate('dry_run => true')), qr/WARNING: +public.highest[(][)]: The function keeps a key in a narrow integer: the result/,
		'a standard body that returns the key as an integer gets a warning');
}

sub statistics
{
	my $narrow = shop(
		q{ALTER TABLE orders ADD city int, ADD zip int, ADD shelf int, ALTER shelf SET (n_distinct = 7);
		  INSERT INTO orders (city, zip, shelf) SELECT n % 100, n % 100, n FROM generate_series(1, 5000) n;
		  CREATE STATISTICS place ON city, zip FROM orders; CREATE INDEX ON orders ((id % 2)); ANALYZE orders});

	for my $route ([ 'idgen_migrate', migrate() ], [ 'the locking plan', $plan ], [ 'idgen_partition_table', migrate() . "; $partition" ])
	{
		my $db = $narrow->copy($route->[1]);
		my $estimate = sub { ($db->sql("EXPLAIN SELECT FROM $_[0]") =~ /rows=(\d+)/)[0] };

		cmp_ok($estimate->('orders WHERE city = 1 AND zip = 1'), '>=', 50, "extended statistics hold after $route->[0]");
		cmp_ok($estimate->('orders WHERE id % 2 = 0'), '>=', 2500, "the statistics of an index hold after $route->[0]");
		is($db->sql(q{SELECT DISTINCT n_distinct FROM pg_stats WHERE attname = 'shelf' AND NOT inherited}), 7, "n_distinct holds after $route->[0]");
	}
	return;
}

sub unproven_constraints
{
	my $has_not_null = $node->sql('SHOW server_version_num') >= 180_000;
	my $setup = q{UPDATE orders SET note = NULL WHERE id = 1; ALTER TABLE orders ADD CONSTRAINT later CHECK (id > 1) NOT VALID;};

	$setup .= 'ALTER TABLE orders ADD CONSTRAINT noted NOT NULL note NOT VALID; ALTER TABLE lines ADD CONSTRAINT linked NOT NULL order_id NOT VALID;'
	  if $has_not_null;
	my $db = shop($setup . migrate());
	my $unproven = q{SELECT string_agg(conname, ' ' ORDER BY conname) FROM pg_constraint WHERE NOT convalidated AND contype = };

	is($db->key_type . ' ' . $db->sql("$unproven 'c'"), 'bigint later', 'a check stays NOT VALID');
  SKIP:
	{
		skip 'NOT NULL can be NOT VALID only from PostgreSQL 18', 2 unless $has_not_null;
		is($db->sql("$unproven 'n'"), 'linked noted', 'NOT NULL stays NOT VALID, with or without a row that breaks it');
		like($db->error_of('INSERT INTO orders DEFAULT VALUES'), qr/23502/, 'NOT NULL still holds for new rows');
	}
	return;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE web');

		subtest $_ => \&carried_over, $_ for sort keys %cases;
		subtest 'a materialized view during the swap' => \&readable_view;
		subtest 'narrow results' => \&narrow_results;
		subtest 'statistics' => \&statistics;
		subtest 'constraints that are not valid' => \&unproven_constraints;
	},
	conf => 'autovacuum = off');
done_testing();
