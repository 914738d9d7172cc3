# idgen_remove_tools removes the migration tools and nothing else, in each form of installation.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(migrate outcome_of);
use Idgen::Installation qw(in_each_form);
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $remove = 'CALL idgen_remove_tools()';
my $application = <<'SQL';
CREATE TABLE orders (id serial PRIMARY KEY);
CREATE TABLE lines (order_id int REFERENCES orders);
CREATE TABLE events (id bigserial PRIMARY KEY);
INSERT INTO orders SELECT FROM generate_series(1, 10);
CREATE FUNCTION idgen_migrate(mine json) RETURNS int RETURN 1;
SQL
my $names = <<'SQL';
WITH names (schema, name) AS (SELECT pronamespace, proname FROM pg_proc UNION SELECT relnamespace, relname FROM pg_class
                              UNION SELECT typnamespace, typname FROM pg_type)
SQL

# The internal names that a routine's body or the C code has, and that nothing in the database has.
sub missing_names
{
	my ($database) = @_;
	my $in_c = join ' ', map { slurp_file($_) =~ /idgen_internal[.]\w+/g } glob 'src/extension/*.c src/extension/*/*.c';

	return $database->sql(<<"SQL");
$names, bodies (body) AS (SELECT regexp_replace(prosrc, '--[^\\n]*', '', 'g') FROM pg_proc UNION ALL SELECT '$in_c')
SELECT DISTINCT used[1] FROM bodies, regexp_matches(body, 'idgen_internal[.](\\w+)', 'g') used
EXCEPT SELECT name FROM names WHERE schema = 'idgen_internal'::regnamespace
SQL
}

sub has_tools
{
	my ($database) = @_;
	return $database->sql(q{SELECT count(*) FROM pg_proc WHERE proname ~ '^idgen_(widen|migrate_all|migration_|undo_migration|partition_table)'});
}

sub refusals
{
	my ($database) = @_;
	my $busy = $database->copy;
	my $unfinished = qr/55000: cannot remove the migration tools while they are in use.*table public[.]orders is unfinished.*idgen_undo_migration/s;

	$busy->interrupt;
	like($busy->error_of($remove), $unfinished, 'an unfinished migration stops the removal');
	like($busy->error_of("ALTER EXTENSION @{[ $busy->kind ]} UPDATE TO '" . $busy->sql(q{SELECT max(extversion) FROM pg_extension WHERE extname ~ 'idgen'}) . "-without-tools'"),
		$unfinished, 'an unfinished migration stops a direct update to the version without tools')
	  if $busy->is_extension;

	my ($cure) = $busy->error_of("DROP TABLE lines, orders; $remove") =~ /55000: .*has left public[.]idgen_copy_.*HINT: +(.*?)^CONTEXT/ms;
	ok($cure, "a dropped table's working tables stop the removal");
	is($busy->error_of($cure =~ s/^Run //mgr . $remove), '', 'after the statements in the hint, the removal succeeds');

	like($database->error_of("BEGIN; CREATE VIEW mine AS TABLE idgen_migrations; $remove"),
		qr/2BP01: .*DETAIL: +view public[.]mine depends on.*HINT: +Drop those objects first/s, "a user's view of the tools stops the removal");
	like($database->error_of("BEGIN ISOLATION LEVEL REPEATABLE READ; $remove"), qr/25000: .*READ COMMITTED/s, 'an old snapshot stops the removal');
	return like($database->error_of("RESET SESSION AUTHORIZATION; SET ROLE pg_monitor; $remove"), qr/42501: must be owner.*as role owner/s, 'another role cannot remove the tools');
}

# The first step of a migration waits for a lock, so nothing of it has committed.
sub beside_a_first_step
{
	my ($database) = @_;
	my $waiters = q{SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()};

	$database->as_superuser(<<'SQL');
CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgname = 'idgen_migration' AND tgrelid = to_regclass('public.lines')) THEN
        PERFORM pg_advisory_xact_lock_shared(1);
    END IF;
END $$;
CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION hold();
SQL
	my $report = $database->begin('SELECT 1', 'REPEATABLE READ');
	my $holder = $database->begin('SELECT pg_advisory_xact_lock(1)');
	my $migration = $database->start_call(q{CALL idgen_migrate('orders', 'id')});
	wait_for('the first step', sub { $database->as_superuser($waiters) == 1 });
	my $removal = $database->start_call($remove);
	wait_for('the removal', sub { $database->as_superuser($waiters) == 2 || $removal->output });

	$holder->quit;
	like(outcome_of($removal), qr/while they are in use/, 'a removal waits for the first step of a migration, and then refuses');
	$report->quit;
	return is(outcome_of($migration), '', 'the migration beside the refused removal finishes');
}

sub rest_works
{
	my ($database, $where) = @_;

	is( $database->sql(
			q{INSERT INTO orders DEFAULT VALUES;
			  SELECT count(*) FROM orders WHERE idgen_between(id, now() - interval '1 hour', 'infinity') AND id = idgen_last()}),
		1, "$where: a key gets an ID, and a query finds it by time");
	wait_for('the poll', sub { $database->sql('SELECT count(*) > 10 FROM idgen_poll(NULL::orders, 0)') eq 't' });
	$database->sql(q{SELECT idgen_create_consumer('orders', 'reader', after => 10)});
	is($database->sql(q{SELECT count(*) FROM idgen_consume(NULL::orders, 'reader', wait => '1 min')}), 1, "$where: a consumer gets the new row");
	$database->sql(q{SELECT idgen_drop_consumer('orders', 'reader')});
	is( $database->sql(
			q{SELECT FROM idgen_set_partitioning('events', '1 day', ahead => '20 days');
			  CALL idgen_maintain(); SELECT count(*) > 19 FROM idgen_partitions('events')}) =~ s/.*\n//sr,
		't', "$where: maintenance creates partitions");
	is($database->sql(q{CREATE TABLE notes (order_id int); SELECT object FROM idgen_check() WHERE severity = 'error'}),
		'public.notes.order_id', "$where: idgen_check() finds a narrow reference");
	is($database->sql(q{CALL idgen_revert('orders', 'id'); INSERT INTO orders DEFAULT VALUES RETURNING id}), 11, "$where: idgen_revert gives a key its sequence back");
	return is($database->sql(q{SELECT idgen_migrate('1'::json)}), 1, "$where: a user's function with a tool's name stays");
}

sub removal
{
	my ($empty) = @_;
	my $database = $empty->copy($empty->install . "; $application");

	refusals($database);
	beside_a_first_step($database->copy);
	$database->sql(migrate() . q{; CALL idgen_migrate('events', 'id'); CALL idgen_partition_table('events', '1 day')});

	my $with_tools = $database->objects;
	my $lines_before = $database->dump_text('--schema-only') =~ tr/\n//;
	like($database->messages_of($remove), qr/\A.*NOTICE: +removed the migration tools\z/, 'the removal reports in one line');
	ok(!has_tools($database), 'the tools are gone after their removal');
	like($database->messages_of($remove), qr/already removed/, 'a second removal says that it has nothing to do');
	is(missing_names($database), '', 'no routine that stays names one that was removed');

	my $without_tools = $database->objects;
	my $lines_after = $database->dump_text('--schema-only') =~ tr/\n//;
	my $restored = $empty->copy;
	$restored->as_superuser($database->dump_text);

	if ($database->is_extension)
	{
		$database->sql('ALTER EXTENSION ' . $database->kind . ' UPDATE');
	}
	else
	{
		note "a schema dump has $lines_before lines with the tools, and $lines_after without";
		cmp_ok($lines_before - $lines_after, '>', 7000, 'a schema dump is thousands of lines shorter');
		ok(!has_tools($restored), 'the tools stay out of a restored dump');

		$database->sql($database->install);
		is_deeply($database->objects, $without_tools, 'the tools stay out when the file runs again');
		$restored->sql($database->install =~ s/'1[.]\d+'(?=;)/'10.0'/r =~ s/IS 'a new ID'/IS 'a newer ID'/r);
		is($restored->sql(q{SELECT idgen_portable.version(), to_regproc('idgen_undo_migration')}), '10.0|', 'the tools stay out of an upgrade');

		$database->sql('SET idgen_portable.install_tools = on;' . $database->install);
	}
	is_deeply($database->objects, $with_tools, 'the tools can be put back');
	is($database->error_of(q{CREATE TABLE later (id serial PRIMARY KEY); CALL idgen_widen_all(); CALL idgen_migrate_all()}), '',
		'the tools work once they are put back');

	$database->sql("ALTER SCHEMA public RENAME TO \"Odd %s\"; SET search_path = \"Odd %s\"; $remove; ALTER SCHEMA \"Odd %s\" RENAME TO public");
	ok(!has_tools($database), 'the tools can be removed again, from a renamed schema');
	rest_works($database, 'without the tools');
	rest_works($restored, 'in a restored dump');

	$database->as_superuser(q{CREATE FUNCTION planted() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM idgen_internal.start_widening(); END'});
	return is(missing_names($database), 'start_widening', 'a call of a removed routine would be found');
}

in_each_form(\&removal);

done_testing();
