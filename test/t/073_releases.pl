# What each release stored still opens, and upgrades to equal a fresh install.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node');
my $stock = Idgen::Portable->create_empty('stock');
my @releases = grep { -d } glob 'test/releases/*';
my $application = q{
	CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
	ALTER TABLE events ENABLE ROW LEVEL SECURITY;
	SELECT idgen_set_partitioning('events', '1 day', retain => '30 days');
	INSERT INTO events DEFAULT VALUES;
	CALL idgen_maintain();
	CREATE VIEW policies AS SELECT parent, step, retain FROM idgen_partitioning};

sub unpacked
{
	my ($file) = @_;
	return (run_command([ 'gzip', '-dc', $file ]))[0];
}

# Only this mode of pg_dump spells out the members of an extension.
sub definitions
{
	my ($server, $database) = @_;
	my ($dump) = run_command([ qw(pg_dump --schema-only --binary-upgrade --no-owner), $server->connstr($database) ]);

	$dump =~ /CREATE FUNCTION/ or die "no definitions in $database";
	return [ grep { !/^(?:--|\\|$)|binary_upgrade_|relfrozenxid|^WHERE oid = |^SELECT pg_catalog.setval.*[.](?:counter|last_id|high_water_mark)\b/ } split /\n/, $dump ];
}

# Leaves the release's own script beside the new ones, as an earlier "make install" does.
sub leave_behind
{
	my ($server, $script) = @_;
	my ($extension, $version) = basename($script) =~ /(\w+)--(.*)[.]sql[.]gz$/;

	append_to_file($server->config_data('--sharedir') . "/extension/$extension--$version.sql", unpacked($script));
	return ($extension, $version);
}

# Upgrades a database that has a table, and a policy if the release has them.
sub upgrades_to_equal_fresh
{
	my ($server, $name, $install_old, $upgrade, $install_new) = @_;
	my $has_policies = $name =~ /idgen\b/ && $name !~ /1[.]0/;

	$server->sql("DROP DATABASE IF EXISTS $_; CREATE DATABASE $_") for qw(fresh upgraded);
	$server->safe_psql('fresh', $install_new);
	$server->safe_psql('upgraded', $install_old);
	$server->safe_psql('upgraded', $application) if $has_policies;

	my (undef, undef, $messages) = $server->psql('upgraded', $upgrade, on_error_die => 1);
	if ($has_policies)
	{
		my ($statements) = $messages =~ /more open than their tables: public[.]events_\d.*To close them all now, run: ([^\n]*)/s;

		ok($statements, "$name: the upgrade names the open partitions");
		is($server->safe_psql('upgraded', "$statements SELECT bool_and(relrowsecurity) FROM pg_class WHERE relkind = 'r' AND relname ~ '^events_'"),
			't', 'and its hint closes them');
		is($server->safe_psql('upgraded', 'CALL idgen_maintain(); INSERT INTO events DEFAULT VALUES; SELECT *, (SELECT count(*) FROM events) FROM policies'),
			'events|1 day|30 days|2', 'rows, the policy and a view on it come through');
		like($messages, qr/policies of these tables are confirmed: public[.]events/, 'it asks for the policy to be confirmed');
		is( $server->safe_psql(
				'upgraded', 'SELECT unnest(remedies) FROM idgen_partitioning \gexec
				CALL idgen_maintain(); SELECT retain, kept IS NULL FROM idgen_partitioning'),
			'30 days|t', 'which the statement in the view does');
		$server->safe_psql('upgraded', 'DROP VIEW policies; DROP TABLE events');
	}
	return is_deeply(definitions($server, 'upgraded'), definitions($server, 'fresh'), "$name equals a fresh install");
}

sub scripts_upgrade
{
	my ($release) = @_;
	my $new_script = slurp_file(Idgen::Portable::script());

	for my $script (glob "$release/*--*.sql.gz")
	{
		my $server = basename($script) =~ /^portable/ ? $stock : $node;
		my ($extension, $version) = leave_behind($server, $script);

		upgrades_to_equal_fresh($server, basename($script), "CREATE EXTENSION $extension VERSION '$version'",
			"ALTER EXTENSION $extension UPDATE", "CREATE EXTENSION $extension");
	}
	upgrades_to_equal_fresh($stock, basename($_), unpacked($_), $new_script, $new_script) for grep { -e } "$release/idgen-portable.sql.gz";
	return;
}

sub registry_opens
{
	my ($release) = @_;
	my $leases = 'SELECT worker_id, floor_ms, ceiling_ms, token_hash FROM idgen_registry.workers WHERE ceiling_ms >= 0';

	$registry->sql('DROP DATABASE IF EXISTS stored WITH (FORCE); CREATE DATABASE stored OWNER owner');
	$registry->operate(unpacked("$release/registry.dump.gz"), 'stored');
	my $stored_leases = $registry->operate($leases, 'stored') or die 'the stored registry has no lease';

	my $format = $registry->operate('SELECT idgen_registry.format_version()', 'stored');
	$registry->operate(slurp_file('build/idgen-registry-upgrade.sql'), 'stored') for 1 .. 2;
	is_deeply(definitions($registry, 'stored'), definitions($registry, 'registry'), "shared registry, format $format");
	is($registry->operate($leases, 'stored'), $stored_leases, 'with its leases');

	$registry->operate('SELECT idgen_registry.lift_quarantine()', 'stored');
	$node->write_registries($registry->conninfo('stored'));
	$node->restart;
	return is($node->sql('SELECT datacenter FROM idgen_parts(idgen_next())'), 1, 'and gives new ones');
}

sub application_opens
{
	my ($release) = @_;

	$node->sql('DROP DATABASE IF EXISTS app; CREATE DATABASE app');
	$node->safe_psql('app', unpacked("$release/application.dump.gz"));
	return is(
		$node->safe_psql(
			'app',
			'INSERT INTO recent DEFAULT VALUES;
			 SELECT count(*), bool_and(idgen_parts(id)::text = parts AND id < idgen_last()) FROM events WHERE idgen_timestamp(id) <= now()'),
		'100|t',
		'stored IDs decode as they did, and sort before new ones');
}

ok(scalar @releases, 'there is a release to test');
for my $release (@releases)
{
	subtest basename($release) => sub {
		scripts_upgrade($release);
		registry_opens($release);
		application_opens($release);
	};
}

$stock->sql(
	q{CREATE EXTENSION idgen VERSION '1.1';
	  ALTER SEQUENCE idgen_internal.idgen_epoch_ms_must_match_the_dump MINVALUE 5 MAXVALUE 6 START 5 RESTART});
like($stock->error_of('ALTER EXTENSION idgen UPDATE'), qr/55000: .*another epoch.*EPOCH_MS=5[.]/s, 'an update keeps to its epoch');

$node->sql('CREATE ROLE tenant; CREATE DATABASE tenant OWNER tenant');
like($node->error_of("SET ROLE tenant; CREATE EXTENSION idgen VERSION '$_'", 'tenant'), qr/42501/, "a plain role cannot create $_")
  for qw(1.0 1.1);
is($node->error_of('SET ROLE tenant; CREATE EXTENSION idgen', 'tenant'), '', 'but can the current version');

done_testing();
