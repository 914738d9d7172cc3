# What each release stored still opens, and upgrades to equal a fresh install.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use Idgen::Registry;
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node');
my ($sharedir) = run_command([qw(pg_config --sharedir)]);
my @releases = grep { -d } glob 'test/releases/*';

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
	return [ grep { !/^(?:--|\\|$)|binary_upgrade_|relfrozenxid|^WHERE oid = / } split /\n/, $dump ];
}

# The release's own script goes in under another version, one empty step before it.
sub upgrades_to_equal_fresh
{
	my ($script) = @_;
	my ($extension, $version) = basename($script) =~ /^(\w+)--(.*)[.]sql[.]gz$/;
	my $released = 'released_' . basename(dirname($script));

	append_to_file("$sharedir/extension/$extension--$released.sql", unpacked($script));
	append_to_file("$sharedir/extension/$extension--$released--$version.sql", '');
	$node->sql("DROP DATABASE IF EXISTS $_; CREATE DATABASE $_") for qw(fresh upgraded);
	$node->safe_psql('fresh', "CREATE EXTENSION $extension");
	$node->safe_psql('upgraded', "CREATE EXTENSION $extension VERSION '$released'; ALTER EXTENSION $extension UPDATE");
	return is_deeply(definitions($node, 'upgraded'), definitions($node, 'fresh'), "$extension $version");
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
		upgrades_to_equal_fresh($_) for glob "$release/*--*.sql.gz";
		registry_opens($release);
		application_opens($release);
	};
}

done_testing();
