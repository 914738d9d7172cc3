# idgen_migrate leaves what the locking plan leaves, and lets the application go on meanwhile.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Idgen::Traffic;
use Idgen::Util qw(wait_for);
use Test::More;

my $node;
my $migrate = q{CALL idgen_migrate('orders', 'id')};
my @tables = qw(orders "Sales".lines remarks invoices visits fired);
my $small = q{CREATE TABLE orders (id serial PRIMARY KEY, note text); CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE);
	INSERT INTO orders (note) SELECT n FROM generate_series(1, 1000) n; INSERT INTO lines SELECT id FROM orders;};

sub wait_for_output
{
	my ($process, $pattern) = @_;
	return wait_for($pattern, sub { $process->output =~ $pattern });
}

# Leaves the copies complete, by giving up beside an old snapshot.
sub interrupt
{
	my ($db) = @_;
	my $report = $db->begin('SELECT 1', 'REPEATABLE READ');
	my $error = $db->error_of(q{CALL idgen_migrate('orders', 'id', retry_for => '0')});

	$report->quit;
	return $error =~ /55P03: could not replace table/ || die "it was not interrupted: $error";
}

sub same_as_the_plan
{
	for my $case ([ 'serial', 'sql' ], [ 'smallint GENERATED ALWAYS AS IDENTITY', 'as_superuser' ], [ 'bigserial', 'sql', 'forced' ])
	{
		my ($key, $role, $forced) = @$case;
		my $db = new_database($node, "\\set KEY '$key'\n\\i test/support/data/adoption.sql");

		$db->sql('ALTER TABLE orders FORCE ROW LEVEL SECURITY; ALTER TABLE "Sales".lines ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY') if $forced;
		my ($planned, $rows) = ($db->copy, $db->rows(@tables));

		$planned->run_plan('orders');
		if ($forced)
		{
			like($db->error_of($migrate), qr/55000: .*Row security is forced on the owner of table public.orders.*BYPASSRLS/s,
				'row security that binds the owner is refused, with the cure');
			$node->sql('ALTER ROLE owner BYPASSRLS');
		}
		$db->$role("SET DateStyle = 'SQL, DMY'; SET search_path = '';\nCALL public.idgen_migrate('public.orders', 'id', batch_rows => 300)");
		$node->sql('ALTER ROLE owner NOBYPASSRLS');
		is_deeply($db->schema, $planned->schema, "a key that is $key gets the plan's schema");
		is($db->rows(@tables) . $db->leftovers, $rows, "a key that is $key keeps its rows, with no trigger fired and nothing left over");
		is($db->as_superuser('SET ROLE web; INSERT INTO orders (customer_id) VALUES (1) RETURNING id > 2^60, number, ticket; SELECT count(*) FROM orders'),
			"t|900|401\n201", 'after a migration the application inserts IDs, and sees its own rows');
		like($db->messages_of($migrate), qr/^\S+ NOTICE: +column public.orders.id already takes its values from idgen_next[(][)]$/,
			'a second idgen_migrate does nothing');
	}
	return;
}

sub reports
{
	my $db = new_database($node, $small);
	my $before = $db->schema;

	like($db->messages_of(q{BEGIN; CALL idgen_migrate('orders', 'id', dry_run => true); COMMIT}),
		qr/WARNING: +lastval.*copy table public.lines.*SET DEFAULT.*validate foreign key lines_order_id_fkey.*needs about \d+ kB of free disk/s,
		'a dry run gives the warnings, the steps and the disk space');
	is_deeply($db->schema, $before, 'a dry run of idgen_migrate changes nothing');

	my $call = $db->start(q{CALL idgen_migrate('orders', 'id', batch_rows => 1, pause => '1 minute')});
	wait_for_output($call, qr/copied \d+% of table/);
	like($db->sql('SELECT * FROM idgen_migrations ORDER BY 2'), qr/^orders\|orders\|copying\|[1-9]\d?\norders\|lines\|copying\|0$/,
		'idgen_migrations shows the progress');
	$call->finish('INT');
	return like($db->messages_of($migrate), qr/copied 100% of table public.orders.*built index.*now takes its values.*validated the foreign keys/s,
		'notices show the progress of a migration');
}

sub slips
{
	my $db = new_database($node, "$small CREATE VIEW v AS TABLE orders");
	my $before = $db->schema;

	for my $case (
		[ q{CALL idgen_migrate('orders', 'ID')}, qr/42703: column "ID" of table public.orders does not exist/ ],
		[ q{CALL idgen_migrate('orders', 'note')}, qr/42804: .* is not an integer column/ ],
		[ q{CALL idgen_migrate('v', 'id')}, qr/42809: public.v is not a table/ ],
		[ q{CALL idgen_migrate('lines', 'order_id')}, qr/Migrate the key that it refers to/ ],
		[ q{CALL idgen_migrate(NULL, 'id')}, qr/22004/ ],
		[ q{CALL idgen_migrate('orders', 'id', dry_run => NULL)}, qr/22004/ ],
		[ q{CALL idgen_migrate('orders', 'id', batch_rows => 0)}, qr/22023: batch_rows 0 is out of range/ ],
		[ q{CALL idgen_migrate('orders', 'id', pause => '100')}, qr/22023: pause .* is out of range/ ],
		[ "BEGIN; $migrate", qr/2D000.*this_call_needs_autocommit/s ],
		[ "RESET SESSION AUTHORIZATION; SET ROLE web; $migrate", qr/42501: must be owner/ ],
		[ q{RESET SESSION AUTHORIZATION; SET ROLE web; CALL idgen_undo_migration('orders')}, qr/42501: must be owner/ ])
	{
		like($db->error_of($case->[0]), $case->[1], "$case->[0] is refused");
	}
	is_deeply($db->schema, $before, 'refused calls of idgen_migrate change nothing');

	$db->sql('CREATE TABLE heir () INHERITS (lines)');
	$db->as_superuser('CREATE PUBLICATION everything FOR ALL TABLES');
	return like($db->error_of($migrate), qr/55000: .*Publication everything.*inheritance.*idgen_migration_plan/s,
		'one error names all that a swap cannot carry over');
}

sub other_transactions
{
	my $db = new_database($node, $small);
	my $old = $db->begin('SELECT 1', 'REPEATABLE READ');
	my $call = $db->start($migrate);

	wait_for_output($call, qr/waiting: Process \d+ has a snapshot/);
	is($old->query_safe('SELECT count(*) FROM lines'), 1000, 'a transaction that is older than the copy is waited for');
	my $reader = $db->begin('SELECT FROM orders LIMIT 0');
	$old->quit;
	wait_for_output($call, qr/waiting: Table public.orders is in use/);
	is($db->sql('DELETE FROM orders WHERE id <= 10; SELECT count(*) FROM lines'), 990, 'a long reader delays the swap, and not the application');

	my $late = $db->begin('SELECT 1', 'REPEATABLE READ');
	$db->sql(q{DELETE FROM orders WHERE id <= 20; UPDATE orders SET note = 'later'; INSERT INTO orders DEFAULT VALUES});
	$reader->quit;
	is($call->finish, 0, 'the swap follows once the long reader has ended');
	is($late->query_safe(q{SELECT count(*), count(*) FILTER (WHERE note = 'later'), pg_typeof(min(id)) FROM orders}), '990|0|bigint',
		'a snapshot from just before the swap, such as that of pg_dump, finds its rows in the new table');
	$late->quit;
	return is($db->sql(q{SELECT count(*) FROM orders WHERE note = 'later'; SELECT count(*) FROM lines}), "980\n980",
		'the last writes before the swap are in the new table');
}

sub standby_snapshots
{
	my ($edition) = @_;
	my $standby = $node->copy("standby_$edition", has_streaming => 1);

	$node->sql(q{SELECT pg_create_physical_replication_slot('standby')}) if $edition eq 'C';
	$standby->append_conf('postgresql.conf', q{primary_slot_name = 'standby'}) if $edition eq 'C';
	$standby->append_conf('postgresql.conf', "hot_standby_feedback = on\nwal_receiver_status_interval = 1");
	$standby->start;
	my $db = new_database($node, $small);
	$node->wait_for_catchup($standby);
	my $old = $db->on($standby)->begin('SELECT 1', 'REPEATABLE READ');
	$node->wait_until('EXISTS (SELECT FROM pg_stat_replication, pg_replication_slots s WHERE s.xmin IS NOT NULL
	                           UNION SELECT FROM pg_stat_replication WHERE backend_xmin IS NOT NULL)');
	my $call = $db->start($migrate);

	wait_for_output($call, qr/waiting: The standby|now takes its values/);
	$node->wait_for_catchup($standby);
	is($old->query_safe('SELECT count(*) FROM lines'), 1000, "a standby's transaction that is older than the copy is waited for");
	$old->quit;
	is($call->finish, 0, "the swap follows once the standby's transaction has ended");

	# Waiting for the standby leaves time for many such writes before the swap.
	$db = new_database($node, 'CREATE TABLE orders (id serial PRIMARY KEY, position int UNIQUE DEFERRABLE); INSERT INTO orders VALUES (1, 1), (2, 2)');
	my $traffic = Idgen::Traffic->start($node, ['UPDATE orders SET position = 3 - position;'], clients => 1, rate => 500, database => $db->name);
	$node->poll_query_until($db->name, 'SELECT position = 2 FROM orders WHERE id = 1');
	is($db->error_of(q{CALL idgen_migrate('orders', 'id', retry_for => '1 minute')}), '',
		'exchanges under a deferrable constraint do not postpone a swap that waits for a standby');
	is(join('', grep { /ERROR/ } $traffic->stop), '', 'no exchange under a deferrable constraint fails during a migration');
	$standby->stop;
	return $node->sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
}

sub changes_meanwhile
{
	for my $change (
		'TRUNCATE lines; INSERT INTO lines VALUES (7)',
		'DELETE FROM orders WHERE id < 500; VACUUM FULL orders',
		'DELETE FROM orders WHERE id < 500; VACUUM orders; INSERT INTO orders SELECT generate_series(1, 300)',
		q{ALTER TABLE orders DISABLE TRIGGER USER; UPDATE orders SET note = 'unseen'; ALTER TABLE orders ENABLE TRIGGER USER},
		q{DROP TRIGGER idgen_migration ON orders; UPDATE orders SET note = 'unseen'},
		q{RESET SESSION AUTHORIZATION; SET session_replication_role = replica; UPDATE orders SET note = 'replicated'},
		'ALTER TABLE orders ADD extra int DEFAULT 5; CREATE INDEX ON lines (order_id)',
		'CREATE TABLE more (order_id int REFERENCES orders); GRANT SELECT ON orders TO web',
		'DROP TABLE lines')
	{
		my $db = new_database($node, $small);
		my $planned = $db->copy;

		interrupt($db);
		$db->sql($change);
		$planned->sql($change =~ s/DROP TRIGGER.*?;//r);
		$planned->run_plan('orders');
		$db->sql($migrate);
		is_deeply([ $db->rows('orders') . $db->leftovers, $db->schema ], [ $planned->rows('orders'), $planned->schema ],
			"an interrupted migration resumes after $change");
	}

	my $db = new_database($node, $small);
	my $old = $db->begin('SELECT 1', 'REPEATABLE READ');
	my $call = $db->start($migrate);

	wait_for_output($call, qr/waiting/);
	like($db->error_of(q{SELECT idgen_migration_plan('orders', 'id')}), qr/55000: .*part of an unfinished migration/s,
		'the locking plan is refused beside an unfinished migration');
	$db->sql('ALTER TABLE orders ADD extra int DEFAULT 5');
	$old->quit;
	$call->finish;
	like($call->output, qr/ERROR: .* its tables were altered meanwhile/, 'a migration stops if a table is altered during the call');
	$db->sql(q{CALL idgen_undo_migration('lines')});
	return is($db->leftovers, '', 'a migration can be undone by naming any of its tables');
}

# Another trigger changes each new row before the mirror sees it, and a unique constraint is deferred.
sub nested_writes
{
	my $db = new_database(
		$node, q{
		CREATE TABLE orders (id serial PRIMARY KEY, note text, position int UNIQUE DEFERRABLE INITIALLY DEFERRED);
		CREATE FUNCTION finish() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN UPDATE public.orders SET note = 'final' WHERE id = NEW.id; RETURN NULL; END$$;
		CREATE TRIGGER finish AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION finish();
		CREATE FUNCTION place() RETURNS text LANGUAGE plpgsql AS
		$$DECLARE key orders.id%TYPE; BEGIN INSERT INTO public.orders DEFAULT VALUES RETURNING id INTO key; RETURN key; END$$});
	my $reader = $db->begin('SELECT place(); COMMIT; BEGIN; SELECT FROM orders LIMIT 0');
	my $call = $db->start($migrate);

	wait_for_output($call, qr/waiting: Table public.orders is in use/);
	is( $db->error_of(
			q{INSERT INTO orders (position) VALUES (1), (2); DELETE FROM orders WHERE position = 2; INSERT INTO orders (position) VALUES (2);
			  UPDATE orders SET position = 3 - position}),
		'', 'the copy fails no commit under a deferred unique constraint');
	$db->sql('DELETE FROM orders WHERE position IS NOT NULL');
	$db->sql('INSERT INTO orders (note) VALUES (NULL), (NULL); DELETE FROM orders WHERE id = 5');
	my $late = $db->begin('SELECT 1', 'REPEATABLE READ');
	$reader->query_safe('COMMIT');
	is($call->finish, 0, 'the swap follows nested and deferred writes');
	is($late->query_safe('SELECT id, note FROM orders ORDER BY id'), "1|final\n6|final", 'a snapshot from before the swap sees no outdated row');
	like($reader->query_safe('SELECT place()'), qr/^\d{18,}$/, '%TYPE widens in a session that has used it');
	$_->quit for $late, $reader;
	return;
}

sub stale_rows
{
	my $db = new_database(
		$node, q{
		CREATE FUNCTION rate() RETURNS int IMMUTABLE RETURN 19;
		CREATE FUNCTION is_set(bigint) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN rate() > 0; END';
		CREATE TABLE orders (id serial PRIMARY KEY, net int CONSTRAINT fair CHECK (net > rate()), tax int GENERATED ALWAYS AS (net * rate()) STORED);
		CREATE TABLE lines (order_id int REFERENCES orders CONSTRAINT known CHECK (is_set(order_id)));
		INSERT INTO orders (net) VALUES (20); INSERT INTO lines VALUES (1);
		CREATE OR REPLACE FUNCTION rate() RETURNS int IMMUTABLE RETURN 21});

	like($db->error_of($migrate), qr/55000: .*\Q$_\E/s, "a migration is refused with: $_")
	  for 'no longer agree with check constraint fair', 'no longer agree with generated column tax', 'known of table public.lines fails on the widened rows: function rate() does not exist';

	$db = new_database($node, $small);
	$db->as_superuser('SET session_replication_role = replica; INSERT INTO lines VALUES (-7)');
	like($db->error_of($migrate), qr/55000: .*Key [(]-7[)] of table public.lines breaks foreign key/s,
		'an orphaned reference is refused before the copy');
	$db->sql('DELETE FROM lines WHERE order_id = -7');

	my $old = $db->begin('SELECT 1', 'REPEATABLE READ');
	my $call = $db->start($migrate);
	wait_for_output($call, qr/waiting: Process/);
	$db->as_superuser('SET session_replication_role = replica; INSERT INTO lines VALUES (-7)');
	$old->quit;
	$call->finish;
	like($call->output, qr/-7.*HINT: +The migration has taken effect/s,
		'an orphaned reference that is written during the copy is named after the swap');
	$db->sql("DELETE FROM lines WHERE order_id = -7; $migrate");
	is($db->leftovers, '', 'the same call finishes once the orphaned reference is deleted');

	$db->sql('CREATE VIEW totals AS SELECT id, note, count(*) FROM orders JOIN lines ON order_id = id GROUP BY id');
	like($db->error_of(q{CALL idgen_partition_table('orders', '1')}), qr/22023: step was read as 00:00:01/, 'a step with no unit is refused');
	return is($db->sql(q{CALL idgen_partition_table('orders', '1 day'); SELECT count(*) FROM totals}), 1000,
		'a table can be partitioned although a view groups by its primary key');
}

sub closed_copies
{
	my $db = new_database($node, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web; $small" . q{
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON orders USING (id < 5); REVOKE ALL ON lines FROM web});

	interrupt($db);
	my %copy = map { split /\|/ } split /\n/, $db->sql('SELECT rel, copy FROM idgen_internal.copies');
	my $log = $copy{orders} =~ s/copy/log/r;
	my $as_web = 'RESET SESSION AUTHORIZATION; SET ROLE web;';

	is($db->sql("$as_web UPDATE orders SET note = 'mine' RETURNING 1"), "1\n1\n1\n1",
		'a role under row security can write a table that is being migrated');
	like($db->error_of("$as_web $_"), qr/42501/,
		"a role that may write the table is refused $_") for map({ "TABLE $_" } values %copy, $log), "TRUNCATE $copy{orders}";
	is($db->as_superuser("SET ROLE pg_read_all_data; SELECT count(*) FROM $copy{orders}"), 0, 'row security closes the copy to a role that reads all');
	return;
}

in_each_edition(
	sub {
		($node, my $edition) = @_;
		$node->sql('CREATE ROLE web; CREATE ROLE stranger');

		subtest 'the result' => \&same_as_the_plan;
		subtest 'reports' => \&reports;
		subtest 'slips' => \&slips;
		subtest 'other transactions' => \&other_transactions;
		subtest 'transactions on a standby' => \&standby_snapshots, $edition;
		subtest 'changes meanwhile' => \&changes_meanwhile;
		subtest 'nested writes' => \&nested_writes;
		subtest 'stale rows' => \&stale_rows;
		subtest 'the copies' => \&closed_copies;
	});
done_testing();
