# A migration beside writers that its mirror finds hard, and in the state in which an old table outlives its swap.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Idgen::Traffic;
use Idgen::Util qw(wait_for);
use Test::More;

my $node;
my $migrate = q{CALL idgen_migrate('orders', 'id', retry_for => '1 minute')};
my $orders = 'CREATE TABLE orders (id serial PRIMARY KEY, n int, m int); INSERT INTO orders (n) SELECT generate_series(1, 100);';

sub ends_beside
{
	my ($name, $setup, $script, %options) = @_;
	my $db = new_database($node, $orders . $setup);
	my $traffic = Idgen::Traffic->start($node, [$script], clients => 1, database => $db->name, %options);

	is($db->error_of($migrate), '', "a migration ends beside $name");
	return is(join('', $traffic->stop), '', "no transaction fails among $name");
}

sub hard_writers
{
	ends_beside('long REPEATABLE READ updates of one row',
		'', "BEGIN ISOLATION LEVEL REPEATABLE READ;\nUPDATE orders SET n = n + 1 WHERE id = 1;\n\\sleep 200 ms\nCOMMIT;");
	ends_beside(
		'inserts under SET CONSTRAINTS ALL IMMEDIATE whose trigger updates the row', q{
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE public.orders SET m = 1 WHERE id = NEW.id; RETURN NULL; END';
		CREATE TRIGGER a AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION touch()},
		"BEGIN;\nSET CONSTRAINTS ALL IMMEDIATE;\nINSERT INTO orders (n) VALUES (1);\nCOMMIT;", rate => 200);
	return;
}

# Leaves the copy ready, by giving up beside an old snapshot.
sub leave_ready
{
	my ($db) = @_;
	my $report = $db->begin('SELECT 1', 'REPEATABLE READ');

	$db->error_of(q{CALL idgen_migrate('orders', 'id', retry_for => '0')});
	$report->quit;
	return $db->sql('SELECT stage FROM idgen_migrations') eq 'ready' || die 'the copy is not ready';
}

sub serializable_writers
{
	my $db = new_database($node, $orders);

	leave_ready($db);
	my $first = $db->begin('INSERT INTO orders (n) VALUES (1); SET CONSTRAINTS ALL IMMEDIATE', 'SERIALIZABLE');
	is($db->sql(q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())}),
		1, 'a SERIALIZABLE writer takes its turn to mirror');
	is($db->error_of('BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO orders (n) VALUES (2); COMMIT'),
		'', 'a second SERIALIZABLE writer does not wait for good for its turn to mirror');
	$first->quit;
	return;
}

sub new_owner
{
	my $db = new_database($node, "$orders GRANT CREATE ON SCHEMA public TO heir");

	leave_ready($db);
	$db->as_superuser('ALTER TABLE orders OWNER TO heir');
	like($db->error_of("RESET SESSION AUTHORIZATION; SET ROLE heir; $_"), qr/55000: .*whose copy belongs to role owner/s,
		"a new owner is told that the copy belongs to the old one, by $_")
	  for $migrate, q{CALL idgen_undo_migration('orders')};
	$db->as_superuser(q{CALL idgen_undo_migration('orders')});
	return is($db->leftovers, '', 'a member of both owners undoes the migration');
}

sub interrupted_rebuild
{
	my $db = new_database(
		$node, $orders . q{
		CREATE FUNCTION is_fine() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
		BEGIN
			IF current_setting('test.fail', true) = 'on' AND EXISTS (SELECT FROM pg_class WHERE relname ~ '^idgen_old_') THEN
				RAISE disk_full;
			END IF;
			RETURN true;
		END $$;
		CREATE MATERIALIZED VIEW edited AS SELECT id FROM orders WHERE is_fine();
		CREATE MATERIALIZED VIEW moved AS SELECT id FROM orders WHERE is_fine()});

	like($db->error_of("SET test.fail = on; $migrate"), qr/53100/, 'a rebuild of a materialized view is interrupted');
	my $old_table = $db->sql(q{SELECT relname FROM pg_class WHERE relname ~ '^idgen_old_' AND relkind = 'r'});

	like($db->error_of("INSERT INTO $old_table VALUES (-1)"), qr/40001: /, 'the old table of an interrupted rebuild takes no row');
	$db->sql('INSERT INTO orders DEFAULT VALUES');
	like(wait_for('the refresh to fail', sub { $db->error_of('REFRESH MATERIALIZED VIEW moved') }),
		qr/55000: materialized view public.moved cannot be refreshed until/, 'a refresh from the old table fails');
	is($db->sql('ANALYZE; SELECT count(*) FROM moved'), 100, 'after an interrupted rebuild the view can be read, and the database analyzed');

	$db->sql(
		"DROP MATERIALIZED VIEW edited; CREATE MATERIALIZED VIEW edited AS SELECT id FROM orders WHERE n = 1;
		 ALTER MATERIALIZED VIEW moved RENAME TO renamed; $migrate");
	is($db->sql('SELECT count(*) FROM edited'), 1, 'a view that was defined anew meanwhile keeps its new query');
	is($db->sql('SELECT count(*) FROM renamed'), 101, 'a view that was renamed meanwhile is rebuilt');
	return is($db->leftovers, '', 'the resumed rebuild leaves nothing behind');
}

# The application locks a view and then its table, and a plan's order must not matter.
sub plan_beside_views
{
	my $db = new_database($node, "$orders CREATE VIEW recent AS TABLE orders");
	my $plan = $db->sql(q{SELECT statement FROM idgen_migration_plan('orders', 'id')});
	my $reader = $db->begin('ALTER VIEW recent OWNER TO owner');
	my $call = $db->start($plan);

	$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event IN ('relation', 'PgSleep'))});
	is($reader->query_safe('SELECT count(*) FROM recent; COMMIT'), 100, 'a transaction that holds a view gets its table beside a plan');
	$reader->quit;
	return is($call->finish, 0, 'a plan runs after the transaction that held a view');
}

sub imported_snapshot
{
	my $db = new_database($node, $orders);
	my $exporter = $db->begin('SELECT 1', 'REPEATABLE READ');
	my $snapshot = $exporter->query_safe('SELECT pg_export_snapshot()');
	my $call = $db->start($migrate);

	wait_for('the wait for the exporter', sub { $call->output =~ /waiting: Process/ });
	my $importer = $db->begin("SET TRANSACTION SNAPSHOT '$snapshot'", 'REPEATABLE READ');
	my $pid = $importer->query_safe('SELECT pg_backend_pid()');
	$exporter->quit;
	wait_for('the swap, or a wait for the importer', sub { $call->output =~ /Process $pid has|now takes its values/ });
	is($importer->query_safe('SELECT count(*) FROM orders'), 100, 'a snapshot that was imported during the wait finds its rows');
	$importer->quit;
	return is($call->finish, 0, 'the swap follows the transaction that imported a snapshot');
}

sub odd_sessions
{
	my $db = new_database($node, $orders . q{ALTER TABLE orders ADD tags text[] DEFAULT '{NULL,a}'; CREATE TABLE audit (rel regclass)});

	like($db->messages_of(q{CALL idgen_migrate('orders', 'id', dry_run => true)}), qr/new OID, and column public.audit.rel/, 'a stored regclass gets a warning');
	$db->as_superuser("SET session_replication_role = replica; SET array_nulls = off; $migrate");
	return is($db->sql('INSERT INTO orders DEFAULT VALUES RETURNING tags[1] IS NULL') . $db->leftovers,
		't', 'a call from a replica\'s session with array_nulls off ends, and keeps a null in a default');
}

sub refusals
{
	my $db = new_database(
		$node, $orders . q{
		CREATE FUNCTION spy() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN ASSERT current_user = ''owner''; RETURN 1; END';
		CREATE TABLE lines (order_id int REFERENCES orders, kind int) PARTITION BY LIST ((kind + spy()));
		CREATE TABLE lines_all PARTITION OF lines DEFAULT});

	like($node->error_of($_, $db->name), qr/55000: .*partition key of table public.lines calls its owner's code/s, "a superuser does not run a partition key: $_")
	  for $migrate, q{SELECT idgen_migration_plan('orders', 'id')};
	$db->as_superuser('ALTER TABLE orders DISABLE TRIGGER ALL');
	like($db->error_of($migrate), qr/55000: .*would come back enabled/s, 'a foreign key whose triggers are disabled is refused');
	$db->as_superuser('ALTER TABLE orders ENABLE TRIGGER ALL');

	$db->sql(
		q{CREATE TABLE divisor AS SELECT 1 AS n; CREATE MATERIALIZED VIEW lower_view AS SELECT id FROM orders;
		  CREATE MATERIALIZED VIEW upper_view AS SELECT id / n FROM lower_view, divisor; UPDATE divisor SET n = 0});
	like($db->error_of($migrate), qr/55000: .*upper_view cannot be refreshed/s, 'a materialized view above another is tried beforehand');
	return is($db->error_of("UPDATE divisor SET n = 1; $migrate"), '',
		'the owner can migrate beside a partition key that calls its code, and stacked materialized views');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE heir');

		subtest 'hard writers' => \&hard_writers;
		subtest 'SERIALIZABLE writers' => \&serializable_writers;
		subtest 'a new owner' => \&new_owner;
		subtest 'an interrupted rebuild' => \&interrupted_rebuild;
		subtest 'an imported snapshot' => \&imported_snapshot;
		subtest 'odd sessions' => \&odd_sessions;
		subtest 'refusals' => \&refusals;
		subtest 'a plan beside views' => \&plan_beside_views;
	});
done_testing();
