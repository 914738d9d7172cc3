# Building, installing and upgrading the portable edition.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Portable->create_empty('stock');
my $script = slurp_file(Idgen::Portable::script());
my $databases = 0;

sub new_database
{
	my ($setup) = @_;
	my $name = 'db' . ++$databases;

	$node->as_owner("CREATE DATABASE $name");
	$node->as_owner($setup, $name) if $setup;
	return $name;
}

sub error_as_owner
{
	my ($sql, $database) = @_;
	return $node->error_of("SET ROLE owner; $sql", $database);
}

subtest 'make portable' => sub {
	my $tree = PostgreSQL::Test::Utils::tempdir();

	delete local $ENV{EPOCH_MS};
	system_or_bail(qw(cp -r), split(' ', $ENV{TREE_FILES}), $tree);
	command_ok([ qw(make -s portable CC=false PG_CONFIG=false -C), $tree ], 'needs neither a compiler nor PostgreSQL');
	ok(slurp_file("$tree/build/idgen-portable.sql") eq $script, 'and writes the same file');
	unlike($script, qr/^\s*\\|MODULE_PATHNAME|\$\{/m, 'which has no psql command, no C and no Flyway placeholder');
	command_fails_like([qw(make -s install-portable)], qr/has the C edition/, 'it does not overwrite the C edition');
};

subtest "in a migration tool's transaction" => sub {
	my $database = new_database('CREATE SCHEMA "Odd Place"');
	my $settings = q{SELECT current_setting('search_path'), current_setting('client_min_messages'), current_setting('check_function_bodies')};
	my (undef, $output, $errors) = $node->psql(
		$database, qq{BEGIN; SET LOCAL search_path = "Odd Place", public; $script $settings;
		CREATE TABLE public.t (id bigint DEFAULT idgen_next()); INSERT INTO t DEFAULT VALUES; COMMIT},
		extra_params => [qw(-U owner)]);

	is($errors, '', 'it installs quietly');
	is($output, '"Odd Place", public|notice|on', 'and leaves the settings as they were');

	$node->as_owner($script, $database);
	is($node->as_owner(q{SELECT pronamespace::regnamespace FROM pg_proc WHERE proname = 'idgen_next'}, $database),
		'"Odd Place"', 'a second run finds it in its schema');
};

subtest 'a newer file upgrades in place' => sub {
	my ($version) = $script =~ /^-- idgen ([\d.]+),/;
	my $newer = $script =~ s/'\Q$version\E'/'10.0'/gr =~ s/IS 'a new ID'/IS 'a newer ID'/r;
	my $database = new_database(
		"$script SELECT idgen_portable.configure(sequence_bits => 10);
		 CREATE TABLE t (id bigint DEFAULT idgen_next(), at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
		 CREATE VIEW health AS TABLE idgen_status; INSERT INTO t DEFAULT VALUES; REVOKE ALL ON FUNCTION idgen_next FROM PUBLIC");
	my $writer = $node->background_psql($database);

	$writer->query_safe('BEGIN; INSERT INTO t DEFAULT VALUES');
	$node->as_owner($newer, $database);
	$writer->query_safe('INSERT INTO t DEFAULT VALUES; COMMIT');
	$writer->quit;
	is( $node->as_owner(
			q{SELECT idgen_portable.version(), obj_description('idgen_next'::regproc), idgen_make('2020-01-01 00:00+00', 1, 0),
			         has_function_privilege('pg_monitor', 'idgen_next()', 'EXECUTE'), (SELECT count(DISTINCT id) FROM t), state FROM health},
			$database),
		'10.0|a newer ID|1024|f|3|ready', 'beside a writer, and keeps settings, privileges, tables and views');
	like(error_as_owner($script, $database), qr/55000: cannot replace idgen 10.0 with the older/, 'an older file is refused');
	like(error_as_owner($newer =~ s/1577836800000/1288834974657/gr, $database),
		qr/another epoch.*EPOCH_MS=1577836800000/s, 'so is one with another epoch');
	like($node->error_of($newer, $database), qr/42501: .* belongs to role owner/, 'and another role');
};

subtest 'what stands in the way' => sub {
	like(error_as_owner($script, new_database('CREATE EXTENSION idgen')), qr/already installed as an extension/, 'the extension');
	like(error_as_owner("SET search_path = nowhere; $script", new_database()), qr/no schema has been selected/, 'no schema');
	like(error_as_owner(qq{CREATE SCHEMA "it's"; SET search_path = "it's"; $script}, new_database()),
		qr/must not contain a quote/, 'a schema whose name could end a string');

	my $database = new_database('CREATE FUNCTION idgen_last() RETURNS text RETURN 1::text');
	my $error = error_as_owner($script, $database);
	like($error, qr/cannot change return type.*Nothing was changed/s, 'a function with one of its names');
	cmp_ok(length $error, '<', 1000, 'the error does not quote the script');
	is($node->as_owner(q{SELECT to_regnamespace('idgen_internal')}, $database), '', 'and nothing is left behind');
};

subtest 'other roles' => sub {
	my $database = new_database(
		"ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; $script
		 GRANT EXECUTE ON FUNCTION idgen_next_batch, idgen_parts(bigint), idgen_between TO PUBLIC; GRANT CREATE ON SCHEMA public TO PUBLIC");

	$node->sql('CREATE ROLE app');
	is( $node->safe_psql($database, q{SET ROLE app; SELECT datacenter, idgen_between(id, '-infinity', 'infinity')
		                              FROM unnest(idgen_next_batch(1)) id, idgen_parts(id)}),
		'0|t', 'need only the functions that they call');
	like($node->error_of("SET ROLE app; BEGIN; $_", $database), qr/42501/, "cannot $_")
	  for q{SELECT nextval('idgen_internal.counter')}, 'LOCK idgen_internal.counter_lock', 'SELECT idgen_portable.leave_fleet()';

	# idgen_next() runs as its owner, under the caller's search_path.
	$node->as_owner('GRANT EXECUTE ON FUNCTION idgen_next TO PUBLIC', $database);
	is( $node->error_of(
			q{SET ROLE app; CREATE FUNCTION trap(bigint, int) RETURNS bigint RETURN 1 / ($2 - $2);
			  CREATE OPERATOR >> (FUNCTION = trap, LEFTARG = bigint, RIGHTARG = int);
			  CREATE FUNCTION nextval(regclass) RETURNS bigint RETURN trap(1, 1);
			  CREATE FUNCTION clock_timestamp() RETURNS timestamptz RETURN to_timestamp(trap(1, 1));
			  CREATE DOMAIN pg_temp.int8 AS bigint CHECK (false); CREATE DOMAIN pg_temp.jsonb AS bigint CHECK (false);
			  SET search_path = public, pg_catalog; SELECT idgen_next(), idgen_next()}, $database),
		'', 'and their own objects are not taken for built-in ones');
};

done_testing();
