# Upgrading from the real releases, whose sources are 1.0.tar and so on in the
# directory RELEASE_ARCHIVES.  Each is installed over the last, as on a user's
# machine.  A server that is running keeps the library that it started with.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates);
use PostgreSQL::Test::Utils;
use Test::More;

my ($bindir, $libdir, $sharedir) = split /\n/, (run_command([qw(pg_config --bindir --pkglibdir --sharedir)]))[0];
my ($current) = slurp_file('idgen.control') =~ /^default_version = '(.*)'/m;
my %source = map { $_ => PostgreSQL::Test::Utils::tempdir() } qw(1.0 1.1 1.2);
my $versions = q{SELECT string_agg(extversion, ' ' ORDER BY extname) FROM pg_extension WHERE extname LIKE 'idgen%'};
my $policy = 'SELECT parent, step, ahead, retain FROM idgen_partitioning';
my $registry = Idgen::Registry->create('registry', q{'{1}'});
my (%single, %stored_ids, @fleet_ids);

sub install
{
	my ($directory) = @_;

	unlink glob "$libdir/idgen.so $sharedir/extension/idgen*";
	return system_or_bail(qw(make -s -j2 CC=gcc -C), $directory, "PG_CONFIG=$bindir/pg_config", 'install');
}

sub install_release
{
	my ($release) = @_;

	system_or_bail('tar', '-xf', "$ENV{RELEASE_ARCHIVES}/$release.tar", '-C', $source{$release});
	return install($source{$release});
}

# Leaves a crashed server of the installed release, and a dump of its database.
sub make_application
{
	my ($release, $more) = @_;
	my $node = $single{$release} = Idgen::Node->create("single$release");

	$node->sql(<<"SQL");
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('events', '1 day', now(), now() + interval '2 days');
CREATE VIEW watched AS SELECT * FROM idgen_status;
INSERT INTO events SELECT FROM generate_series(1, 100);
$more
SQL
	$stored_ids{$release} = $node->sql('SELECT id FROM events ORDER BY id');
	like($node->sql($versions), qr/^\Q$release\E /, "release $release is running");
	system_or_bail('pg_dump', '-f', "$source{$release}/dump.sql", $node->connstr('postgres'));
	return $node->crash;
}

sub add_old_registry
{
	my ($release, $database, $datacenter) = @_;

	$registry->sql("CREATE DATABASE $database OWNER owner");
	system_or_bail(qw(psql -Xq -f), "$source{$release}/sql/registry.sql", $registry->connstr($database) . ' user=owner');
	$registry->operate("SELECT idgen_registry.init('{$datacenter}', lease => '9 s'), idgen_registry.allow('generator')", $database);
	return $registry->conninfo($database);
}

sub upgrade_registry
{
	my ($database) = @_;

	$registry->safe_psql($database, slurp_file('build/idgen-registry-upgrade.sql')) for 1 .. 2;
	return is($registry->operate('SELECT format_version FROM idgen_registry.status', $database), 3,
		"the upgrade script brings registry $database to format 3");
}

sub wait_for_renewals
{
	my @nodes = @_;
	my @before = map { $_->status('renewals') } @nodes;

	$_->wait_for_status('renewals > ' . (1 + shift @before)) for @nodes;
	return;
}

sub application_works
{
	my ($release, $database, $when) = @_;
	my $node = $single{$release};
	my $today = q{FROM events WHERE idgen_timestamp(id) >= now() - interval '1 h'};
	my $id = $node->safe_psql($database, 'INSERT INTO events DEFAULT VALUES RETURNING id');

	is($node->safe_psql($database, "SELECT id $today ORDER BY id LIMIT 100"), $stored_ids{$release},
		"$release, $when: a query by time finds the old rows");
	is($node->safe_psql($database, "SELECT max(id) $today"), $id, "$release, $when: a new row sorts after the old rows");
	return is($node->safe_psql($database, 'SELECT state FROM watched'), 'ready', "$release, $when: a user's view over idgen_status works");
}

sub current_features_work
{
	my ($release, $database) = @_;
	my $node = $single{$release};
	my $partitions = q{SELECT count(*) FROM pg_inherits WHERE inhparent = 'events'::regclass};

	like($node->safe_psql($database, q{SET enable_seqscan = off; EXPLAIN SELECT FROM events WHERE idgen_timestamp(id) >= now()}),
		qr/Index Cond/, "queries by time use the key after the update from $release");
	return is($node->error_of(q{SELECT idgen_create_partitions('events', '1 day', now(), now() + interval '5 days')}, $database), '',
		'idgen_create_partitions works after the update from 1.0')
	  if $release eq '1.0';

	is($node->safe_psql($database, $policy), 'events|1 day|4 days|30 days', "the policy is unchanged after the update from $release");
	$node->safe_psql($database, q{SELECT format('DROP TABLE %s', max(inhrelid::regclass::text)) FROM pg_inherits WHERE inhparent = 'events'::regclass \gexec});
	my $before = $node->safe_psql($database, $partitions);
	$node->safe_psql($database, 'CALL idgen_maintain()');
	return cmp_ok($node->safe_psql($database, $partitions), '>', $before, "maintenance follows the policy after the update from $release");
}

sub start_with_library_of
{
	my ($release, $node) = @_;

	unlink "$libdir/idgen.so";
	system_or_bail('cp', "$source{$release}/idgen.so", $libdir);
	return $node->start;
}

install_release('1.0');
make_application('1.0', '');
my $oldest = Idgen::Node->create('oldest', registries => [ add_old_registry('1.0', 'first', 2) ]);

subtest 'a 1.0 generator on an upgraded registry' => sub {
	my $load = Idgen::Load->start($oldest);
	my $ceilings = 'SELECT max(ceiling_ms) FROM idgen_registry.workers';

	upgrade_registry('first');
	my $ceiling = $registry->operate($ceilings, 'first');
	$oldest->wait_for_status(q{state = 'no_lease'});
	like($oldest->error_of('SELECT idgen_next()'), qr/ID001.*no longer serves idgen 1.0; upgrade the generator/s,
		'an upgraded registry refuses a running generator of 1.0, with the cure');
	$load->stop;
	push @fleet_ids, $load->ids;
	cmp_ok($fleet_ids[-1] >> 22, '<=', $ceiling, 'a generator of 1.0 stops at the ceiling of its last lease');

	$oldest->restart;
	like($oldest->error_of('SELECT idgen_next()'), qr/ID001.*no longer serves idgen 1.0/s,
		'an upgraded registry refuses a generator of 1.0 that starts');
	is($registry->operate($ceilings, 'first'), $ceiling, 'a refused generator of 1.0 ties up no other worker ID');
	$oldest->stop;
};

install_release('1.1');
make_application('1.1', q{SELECT idgen_set_partitioning('events', '1 day', ahead => '4 days', retain => '30 days')});
my $second = add_old_registry('1.1', 'second', 3);
my $older = Idgen::Node->create('older', registries => [$second]);

install_release('1.2');
make_application('1.2', q{SELECT idgen_set_partitioning('events', '1 day', ahead => '4 days', retain => '30 days')});
my $previous = Idgen::Node->create('previous', registries => [$second]);

install('.');

for my $release (sort keys %single)
{
	subtest "a data directory and a dump of $release" => sub {
		my $node = $single{$release};

		$node->start;
		application_works($release, 'postgres', 'before the update');
		is($node->sql($versions), "$release 3", "the embedded registry of $release upgrades itself");
		$node->sql('ALTER EXTENSION idgen UPDATE');
		is($node->sql($versions), "$current 3", "the extension updates from $release");
		application_works($release, 'postgres', 'after the update');
		current_features_work($release, 'postgres');

		$node->sql('CREATE DATABASE restored');
		$node->safe_psql('restored', slurp_file("$source{$release}/dump.sql"));
		application_works($release, 'restored', 'restored');
		current_features_work($release, 'restored');
		$node->stop;
	};
}

subtest 'generators of 1.1, 1.2 and this release share a registry' => sub {
	my $newer = Idgen::Node->create('newer', registries => [$second]);
	my @loads = map { Idgen::Load->start($_) } $older, $previous, $newer;

	wait_for_renewals($older, $previous, $newer);
	upgrade_registry('second');
	wait_for_renewals($older, $previous, $newer);
	$_->stop for @loads;
	push @fleet_ids, map { $_->ids } @loads;
	is_deeply([ map { $_->errors } @loads ], [], 'no call fails while a registry of three releases is upgraded');
	is($_->status('claims, registry_failures'), '1|0',
		$_->name . ' keeps its lease through the upgrade of the registry') for $older, $previous, $newer;

	$older->write_registries($registry);
	$older->reload;
	$older->wait_for_status('datacenter = 1');
	push @fleet_ids, $older->ids(100);
	$_->stop for $older, $previous, $newer;
	is($registry->operate('SELECT count(token_hash), count(released_token_hash) FROM idgen_registry.workers'),
		'0|1', '1.1 claims from a new registry, and releases');
};

subtest 'this release on a registry of 1.0' => sub {
	$oldest->write_registries(add_old_registry('1.0', 'third', 4));
	$registry->operate('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM generator;
		GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO PUBLIC', 'third');
	$oldest->start;
	$oldest->wait_for_status('registry_failures > 0');
	like($oldest->error_of(q{SET idgen.lease_wait = 0; SELECT idgen_next()}),
		qr/ID001.*column "system_identifier" does not exist/s, 'a generator makes no ID from a registry of 1.0');
	is($registry->operate('SELECT count(token_hash) FROM idgen_registry.workers', 'third'), 0, 'the failed claims leave no lease in the registry of 1.0');
	upgrade_registry('third');
	wait_for_renewals($oldest);
	push @fleet_ids, $oldest->ids(100);

	$oldest->write_registries($registry->conninfo('first'));
	$oldest->restart;
	push @fleet_ids, $oldest->ids(100);
	is($oldest->status('datacenter'), 2, 'the upgraded generator is let back into its own registry');
	$oldest->stop;
};

subtest 'a program of 1.0 with the libidgen of this release' => sub {
	my $program = "$source{'1.0'}/draw";
	my $leases = 'SELECT max(claimed_ms) FROM idgen_registry.workers';
	my $before = $registry->operate($leases);

	system_or_bail('gcc', "-I$source{'1.0'}/src", "$source{'1.0'}/test/lib/draw.c", qw(-Lbuild -lidgen -o), $program);
	command_checks_all([ qw(timeout 10 env LD_LIBRARY_PATH=build), $program, $registry->conninfo, 12 ],
		1, [qr/\A\z/], [], 'a program of 1.0 cannot open a handle, and prints no ID:');
	is($registry->operate($leases), $before, 'a program of 1.0 claims no worker ID');
};

subtest 'an old library on an upgraded embedded registry' => sub {
	my $node = $single{'1.0'};

	start_with_library_of('1.0', $node);
	like($node->error_of('SELECT idgen_next()'), qr/ID001.*no longer serves idgen 1.0/s, 'an upgraded embedded registry refuses the library of 1.0');
	$node->stop;
	for my $release (qw(1.1 1.2))
	{
		start_with_library_of($release, $node);
		ok(ascending($node->sql('SELECT max(id) FROM events'), $node->ids(100)), "the library of $release goes on after the stored IDs");
		$node->stop;
	}
};

is(duplicates(@fleet_ids), 0, 'no ID is repeated among the generators of all releases');

done_testing();
