# The portable edition through pg_tle, for roles that are no superusers, on a server
# that has no file of idgen's.
#
# Use a server without assertions.  pgtle.set_default_version() of pg_tle 1.3.2 to 1.5.2
# reads memory that SPI_finish() has released, which only a server with them overwrites.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my $script = slurp_file('build/idgen-pg_tle.sql');
my $epoch_ms = slurp_file('build/epoch_ms') + 0;
my $node = Idgen::Portable->create_empty('managed', conf => q{shared_preload_libraries = 'pg_tle'});
my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'idgen'};
my $members = <<'SQL';
SELECT pg_describe_object(classid, objid, 0),
       md5(CASE classid WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid) WHEN 'pg_class'::regclass THEN pg_get_viewdef(objid) END)
FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'idgen') ORDER BY 1
SQL
my $application = <<'SQL';
CREATE EXTENSION idgen;
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
SELECT idgen_set_partitioning('events', '1 day', retain => '30 days');
INSERT INTO events SELECT FROM generate_series(1, 100);
SQL

unlink glob $node->sql(q{SELECT setting FROM pg_config WHERE name = 'SHAREDIR'}) . '/extension/idgen*';

# Makes a database as a managed service's administrator would leave it.
sub create_database
{
	my ($name) = @_;

	$node->sql("CREATE DATABASE $name OWNER owner");
	return $node->safe_psql($name, 'CREATE EXTENSION pg_tle; GRANT pgtle_admin TO owner');
}

sub owner_error
{
	my ($sql, $database) = @_;
	return $node->error_of("SET SESSION AUTHORIZATION owner;\n$sql", $database);
}

sub dump_of
{
	my ($database, @options) = @_;
	return (run_command([ 'pg_dump', @options, $node->connstr($database) ]))[0];
}

sub works
{
	my ($database, $rows) = @_;

	return is(
		$node->as_owner(
			q{CALL idgen_maintain(); INSERT INTO events DEFAULT VALUES;
			  SELECT count(*), (SELECT retain FROM idgen_partitioning) FROM events}, $database) =~ s/.*\n//sr,
		"$rows|30 days",
		"$database: makes IDs, and has its rows and its policy");
}

sub restores
{
	my ($database, $rows, $copy) = @_;

	$copy //= "${database}_restored";
	$node->sql("CREATE DATABASE $copy OWNER owner");
	is($node->error_of(dump_of($database), $copy), '', "$database: a dump loads into an empty database");
	$node->safe_psql($copy, 'GRANT ALL ON events TO owner');
	return works($copy, $rows);
}

sub register_release
{
	my ($release, $database, $epoch) = @_;
	my ($old) = run_command([ qw(gzip -dc), "test/releases/$release.0/portable-idgen--$release.sql.gz" ]);

	$old =~ s/^\\echo.*//m;
	$old =~ s/\b1577836800000\b/$epoch/g;
	create_database($database);
	return $node->as_owner("SELECT pgtle.install_extension('idgen', '$release', '', \$old\$$old\$old\$); $application", $database);
}

subtest 'installing' => sub {
	like(owner_error($script), qr/42704: this database does not have the extension pg_tle/, 'the script is refused in a database without pg_tle');
	create_database('fresh');
	like(owner_error('CREATE EXTENSION idgen', 'fresh'), qr/not available|does not exist/, 'the extension idgen is unknown before the script has run');
	is(owner_error($script, 'fresh'), '', "the script runs in a new database, time $_") for 1, 2;
	$node->as_owner($application, 'fresh');
	works('fresh', 101);

	is($node->as_owner("BEGIN; SET LOCAL search_path = mine; $script SHOW search_path", 'fresh'), 'mine', "the script keeps its caller's search path");
	like(owner_error($script =~ s/\b$epoch_ms\b/1/gr, 'fresh'), qr/another build of idgen/, 'a script of another epoch is refused');
	$node->as_owner(q{SELECT pgtle.install_extension_version_sql('idgen', '1.10', 'SELECT')}, 'fresh');
	like(owner_error($script, 'fresh'), qr/a newer idgen/, 'the script is refused if a newer idgen is registered');
	$node->as_owner(q{SELECT pgtle.uninstall_extension('idgen', '1.10')}, 'fresh');

	create_database('plain');
	$node->as_owner('\i ' . Idgen::Portable::script(), 'plain');
	like(owner_error($script, 'plain'), qr/not as an extension/, 'the script is refused in a database that has the plain script');
};

subtest 'dumps' => sub {
	restores('fresh', 102);

	my $schema = dump_of('fresh', qw(--schema-only --exclude-schema=pgtle));
	like($schema, qr/^CREATE EXTENSION IF NOT EXISTS idgen/m, 'a schema dump names the extension');
	unlike($schema, qr/^CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE|VIEW)/m, "a schema dump without the schema pgtle holds none of idgen's code");
	note scalar(() = $_ =~ /\n/g), ' lines' for $schema, dump_of('fresh', '--schema-only');

	create_database('from_schema');
	is($node->error_of("SET ROLE owner; $script RESET ROLE; $schema", 'from_schema'), '', 'a schema dump loads where the script has run');
};

for my $release (qw(1.1 1.2))
{
	my $old = "release_$release" =~ tr/./_/r;

	subtest "updating from $release" => sub {
		register_release($release, $old, $epoch_ms);
		is(owner_error($script, $old), '', "the script runs over $release, time $_") for 1, 2;
		is($node->as_owner($version, $old), $release, "the script leaves the extension at $release");
		$node->as_owner('ALTER EXTENSION idgen UPDATE', $old);
		is($node->as_owner($version, $old), $node->as_owner($version, 'fresh'), "ALTER EXTENSION updates $release to the current version");
		is($node->as_owner($members, $old), $node->as_owner($members, 'fresh'), 'the updated extension equals a fresh one');
		works($old, 101);
		restores($old, 102);

		register_release($release, "${old}_other_epoch", $epoch_ms - 1000);
		like(owner_error("$script ALTER EXTENSION idgen UPDATE", "${old}_other_epoch"), qr/epoch/, "an update from $release with another epoch is refused");
	};
}

subtest 'idgen53' => sub {
	my $short_script = slurp_file('build/idgen53-pg_tle.sql');

	like(owner_error($short_script, $_), qr/cannot install idgen53 in a database that has idgen/, "the script of idgen53 is refused in database $_, which has idgen") for qw(fresh plain);
	create_database('short');
	is(owner_error($short_script, 'short'), '', "the script of idgen53 runs, time $_") for 1, 2;
	$node->as_owner($application =~ s/EXTENSION idgen/EXTENSION idgen53/r, 'short');
	works('short', 101);
	is($node->as_owner('SELECT max(id) < 2 ^ 53 FROM events', 'short'), 't', 'idgen53 makes short IDs through pg_tle');
	restores('short', 102);
};

subtest 'adopting and consuming' => sub {
	create_database('shop');
	$node->as_owner(<<"SQL", 'shop');
$script
CREATE EXTENSION idgen;
CREATE TABLE orders (id serial PRIMARY KEY, item text);
CREATE TABLE lines (order_id int REFERENCES orders);
INSERT INTO orders (item) VALUES ('before');
CALL idgen_widen_all();
CALL idgen_migrate_all();
SELECT idgen_create_consumer('orders', 'mailer');
INSERT INTO orders (item) VALUES ('after');
INSERT INTO lines SELECT id FROM orders;
SQL
	is($node->as_owner(q{SELECT item, id > idgen_span('1 day') FROM idgen_consume(NULL::orders, 'mailer')}, 'shop'),
		"before|f\nafter|t", 'a consumer of an adopted table gets the serial key, and then the ID');
	is($node->as_owner('SELECT object FROM idgen_check()', 'shop'), '', 'the check finds nothing in an adopted database that has pg_tle');

	# idgen's script, which pg_tle keeps as a function, has the words "lines" and "%TYPE".
	$node->as_owner('ALTER TABLE lines ADD id bigint PRIMARY KEY DEFAULT idgen_next()', 'shop');
	is(owner_error(q{CALL idgen_partition_table('lines', '1 month')}, 'shop'), '', 'a table whose name is in a registered script can be partitioned');
};

subtest 'removing' => sub {
	my $with_tools = $node->as_owner($members, 'fresh');

	is(owner_error('CALL idgen_remove_tools()', 'fresh'), '', "the tools' removal succeeds, time $_") for 1, 2;
	like(owner_error(q{CALL idgen_migrate('events', 'id')}, 'fresh'), qr/42883/, 'the tools are gone after their removal');
	works('fresh', 102);
	restores('fresh', 103, 'without_tools');
	is(owner_error("$script ALTER EXTENSION idgen UPDATE", 'fresh'), '', 'the script runs without the tools, and an update follows');
	is($node->as_owner($members, 'fresh'), $with_tools, 'the update puts the tools back');

	is(owner_error(q{DROP TABLE events; CALL idgen_uninstall(); SELECT pgtle.uninstall_extension('idgen')}, 'fresh'), '', 'uninstalling idgen from pg_tle succeeds');
	is($node->as_owner(q{SELECT count(*) FROM pg_proc WHERE proname LIKE 'idgen%'}, 'fresh'), 0, 'uninstalling idgen from pg_tle leaves no function');
};

done_testing();
