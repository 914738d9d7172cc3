# A migration beside replication, dumps, renames and event triggers, and with many referring tables.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate);
use Idgen::Partitions qw(in_each_edition);
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

my $node;
my $tables = q{
	CREATE TABLE orders (id serial PRIMARY KEY, note text); CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE);
	INSERT INTO orders (note) SELECT generate_series(1, 300); INSERT INTO lines SELECT id FROM orders;};
my $wide = 'CREATE TABLE orders (id bigserial PRIMARY KEY); INSERT INTO orders DEFAULT VALUES';
my $takes_ids = 'INSERT INTO orders DEFAULT VALUES RETURNING id > 2^60';

sub publications
{
	for my $scope ('ALL TABLES', 'TABLES IN SCHEMA public')
	{
		my $db = new_database($node, $wide);

		$db->as_superuser("CREATE PUBLICATION everything FOR $scope");
		is($db->error_of(migrate()) . $db->sql($takes_ids), 't', "a bigserial key is migrated under a publication for $scope");
	}
	return;
}

sub beside_slot
{
	my ($db, $plugin, $tests) = @_;

	$db->as_superuser("SELECT pg_create_logical_replication_slot('changes', '$plugin')");
	$tests->($db);
	return $db->as_superuser(q{SELECT pg_drop_replication_slot('changes')});
}

sub slots
{
	my $elsewhere = new_database($node, $tables);

	beside_slot(
		$elsewhere->copy,
		'test_decoding',
		sub {
			my ($db) = @_;

			like($db->error_of(migrate('dry_run => true')), qr/55000: .*slot changes.*force/s, 'the dry run refuses a slot that would get the copy');
			like($db->error_of(migrate()), qr/55000: .*slot changes/s, 'the call refuses a slot that would get the copy');
			unlike($db->as_superuser(q{SELECT data FROM pg_logical_slot_get_changes('changes', NULL, NULL)}), qr/^table /m, 'a refused call sends the slot no row');
			is($db->error_of(migrate('force => true')) . $db->key_type, 'bigint', 'force migrates beside a slot');
			is($elsewhere->copy->error_of(migrate()), '', "another database's slot is no obstacle");
		});
	beside_slot($elsewhere, 'pgoutput', sub { is($_[0]->error_of(migrate()), '', 'a slot of pgoutput is no obstacle') });
	return beside_slot(new_database($node, $wide), 'test_decoding', sub { is($_[0]->error_of(migrate()), '', 'a slot is no obstacle if nothing is copied') });
}

sub resumes_and_undoes
{
	my ($db, $table, $name) = @_;

	is($db->error_of("DELETE FROM $table WHERE id <= 10; UPDATE $table SET note = 'new' WHERE id < 99; INSERT INTO $table DEFAULT VALUES"),
		'', "writes go on after $name");
	my ($undone, $rows) = ($db->copy, $db->rows($table));

	is($undone->error_of("CALL idgen_undo_migration('$table')") . $undone->leftovers . $undone->key_type($table), 'integer', "undo leaves nothing after $name");
	is($db->error_of("CALL idgen_migrate('$table', 'id')") . $db->leftovers . $db->key_type($table), 'bigint', "the call ends after $name");
	return is_deeply([ map { $_->rows($table) } $db, $undone ], [ $rows, $rows ], "no row is lost after $name");
}

sub dumps
{
	my $db = new_database($node, $tables);
	my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$db->interrupt;
	$db->sql('DELETE FROM orders WHERE id BETWEEN 100 AND 150');
	for my $options ([], ['--no-comments'])
	{
		my $restored = bless({ %$db, name => 'template0' }, ref $db)->copy;

		system_or_bail('pg_dump', @$options, '--file', $file, $node->connstr($db->name));
		$restored->as_superuser("\\i $file");
		resumes_and_undoes($restored, 'orders', join ' ', 'the restore of a dump', @$options);
	}
	return;
}

sub renames
{
	my $interrupted = new_database($node, "CREATE SCHEMA shop; CREATE SCHEMA store; SET search_path = shop; $tables");

	$interrupted->interrupt(q{CALL idgen_migrate('shop.orders', 'id')});
	resumes_and_undoes($interrupted->copy('ALTER SCHEMA shop RENAME TO mall'), 'mall.orders', 'a rename of the schema');
	resumes_and_undoes($interrupted->copy('ALTER TABLE shop.orders RENAME TO sales'), 'shop.sales', 'a rename of the table');
	return resumes_and_undoes($interrupted->copy('ALTER TABLE shop.orders SET SCHEMA store'), 'store.orders', 'a move to another schema');
}

sub event_triggers
{
	my $blank = new_database($node, "$tables INSERT INTO orders (note) SELECT generate_series(1, 5000); ANALYZE orders");

	$blank->as_superuser(
		q{CREATE SEQUENCE events; GRANT ALL ON events TO PUBLIC;
		  CREATE FUNCTION count_event() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN PERFORM nextval('public.events'); END$$;
		  CREATE EVENT TRIGGER count_event ON ddl_command_end EXECUTE FUNCTION count_event()});
	for my $role (qw(owner member NONE))
	{
		my ($one_batch, $many_batches) =
		  map { $blank->copy->as_superuser("SET ROLE $role;" . migrate("batch_rows => $_") . '; SELECT last_value FROM events') } 10_000, 100;

		ok($one_batch > 1 && $many_batches == $one_batch, "an event trigger fires no more often for more batches, under role $role")
		  or diag "$one_batch and $many_batches events";
	}
	return;
}

# The rows that a migration reads, which are nearly all in the catalogs.
sub work_for
{
	my ($count) = @_;
	my $db = new_database($node, join ';', 'CREATE TABLE orders (id serial PRIMARY KEY)',
		map { "CREATE TABLE lines_$_ (id int PRIMARY KEY, order_id int REFERENCES orders)" } 1 .. $count);
	my $rows_read = 'SELECT pg_stat_force_next_flush(); SELECT tup_returned FROM pg_stat_database WHERE datname = current_database();';
	my ($before, $after) = $db->sql($rows_read . migrate() . "; $rows_read") =~ /(\d+)/g;

	return $after - $before;
}

sub many_tables
{
	my ($few, $some, $many) = map { work_for($_) } 2, 8, 40;
	my ($early, $late) = (($some - $few) / 6, ($many - $some) / 32);

	note "each further table costs $early rows among 8, and $late among 40";
	return ok($early > 0 && $late < 2 * $early, 'a referring table costs about as much among 40 as among 8');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE member IN ROLE owner');

		subtest 'publications' => \&publications;
		subtest 'replication slots' => \&slots;
		subtest 'dumps' => \&dumps;
		subtest 'renames' => \&renames;
		subtest 'event triggers' => \&event_triggers;
		subtest 'many referring tables' => \&many_tables;
	},
	conf => 'autovacuum = off');
done_testing();
