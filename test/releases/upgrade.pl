# Upgrading from the real first release, whose source is in RELEASE_ARCHIVE.  It is
# installed over this one, and then this one over it, as on a user's machine.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates);
use PostgreSQL::Test::Utils;
use Test::More;

my $old = PostgreSQL::Test::Utils::tempdir();
my ($bindir, $libdir, $sharedir) = split /\n/, (run_command([qw(pg_config --bindir --pkglibdir --sharedir)]))[0];
my @received;

sub install
{
	my ($directory) = @_;

	unlink glob "$libdir/idgen.so $sharedir/extension/idgen*";
	return system_or_bail(qw(make -s -j2 CC=gcc -C), $directory, "PG_CONFIG=$bindir/pg_config", 'install');
}

sub add_old_registry
{
	my ($registry, $database, $datacenter) = @_;

	$registry->sql("CREATE DATABASE $database OWNER owner");
	$registry->operate(slurp_file("$old/sql/registry.sql"), $database);
	$registry->operate("SELECT idgen_registry.init('{$datacenter}', lease => '6 s'), idgen_registry.allow('generator')", $database);
	return $registry->conninfo($database);
}

sub wait_for_renewals
{
	my ($node) = @_;
	my $before = $node->status('renewals');

	return $node->wait_for_status("renewals > $before + 1");
}

sub upgrades_under_load
{
	my ($registry, $database, $node) = @_;
	my $load = Idgen::Load->start($node);

	wait_for_renewals($node);
	$registry->safe_psql($database, slurp_file('build/idgen-registry-upgrade.sql')) for 1 .. 2;
	wait_for_renewals($node);
	$load->stop;
	push @received, $load->ids;
	is($registry->operate('SELECT format_version FROM idgen_registry.status', $database), 2, 'the registry is upgraded');
	is_deeply([ $load->errors ], [], 'with no failed call');
	return is($node->status('claims, registry_failures'), '1|0', 'and the same lease');
}

sub application_works
{
	my ($node, $database, $when) = @_;
	my $today = 'FROM events WHERE idgen_timestamp(id) >= now() - interval \'1 h\' AND idgen_timestamp(id) <= now()';

	push @received, $node->safe_psql($database, 'INSERT INTO events DEFAULT VALUES RETURNING id');
	is($node->safe_psql($database, "SELECT count(*) > 100, max(id) $today"), "t|$received[-1]", "$when: old rows and new, in order");
	like($node->safe_psql($database, "SET enable_seqscan = off; EXPLAIN SELECT $today"), qr/Index Cond/, "$when: queries by time use the key");
	is($node->safe_psql($database, 'SELECT state FROM watched'), 'ready', "$when: a view over the status");
	return is($node->error_of(q{SELECT idgen_create_partitions('events', '1 day', now(), now() + interval '5 days')}, $database),
		'', "$when: partitions");
}

system_or_bail('tar', '-xf', $ENV{RELEASE_ARCHIVE}, '-C', $old);
install($old);

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '6 s'});
my $single = Idgen::Node->create('single');
my $member = Idgen::Node->create('member', registries => [ add_old_registry($registry, 'first', 2) ]);
my $versions = q{SELECT string_agg(extversion, ' ' ORDER BY extname) FROM pg_extension WHERE extname LIKE 'idgen%'};

push @received, split /\n/, $single->sql(<<'SQL');
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
CREATE TABLE made AS SELECT idgen_create_partitions('events', '1 day', now(), now() + interval '2 days')::text;
CREATE VIEW watched AS SELECT * FROM idgen_status;
INSERT INTO events SELECT FROM generate_series(1, 100) RETURNING id;
SQL
is($single->sql($versions), '1.0 1', 'the first release is running');
system_or_bail('pg_dump', '-f', "$old/dump.sql", $single->connstr('postgres'));

subtest 'an old generator' => sub {
	upgrades_under_load($registry, 'first', $member);
	$member->write_registries($registry);
	$member->restart;
	push @received, $member->ids(100);
	wait_for_renewals($member);
	is($member->status('datacenter, registry_failures'), '1|0', 'it leases from a new registry');
};

$member->stop;
$single->crash;
install('.');

subtest 'the old data directory' => sub {
	$single->start;
	application_works($single, 'postgres', 'before the update');
	is($single->sql($versions), '1.0 2', 'the embedded registry has upgraded itself');
	$single->sql('ALTER EXTENSION idgen UPDATE');
	is($single->sql($versions), '1.1 2', 'the extension updates');
	application_works($single, 'postgres', 'after it');
	is($single->sql('SELECT idgen_from_text(idgen_to_text(42)), clock_lead FROM idgen_status'), '42|00:00:00', 'with what is new');
};

subtest 'the old dump' => sub {
	$single->sql('CREATE DATABASE restored');
	$single->safe_psql('restored', slurp_file("$old/dump.sql"));
	application_works($single, 'restored', 'restored');
};

subtest 'a new generator on an old registry' => sub {
	$member->write_registries(add_old_registry($registry, 'second', 3));
	$registry->operate('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM generator;
		GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO PUBLIC', 'second');
	$member->start;
	upgrades_under_load($registry, 'second', $member);
	cmp_ok($registry->operate('SELECT max(counter) FROM idgen_registry.workers', 'second'), '>', 0, 'which is now guarded against copies');
};

subtest 'the old library again' => sub {
	$_->stop for $single, $member;
	unlink "$libdir/idgen.so";
	system_or_bail('cp', "$old/idgen.so", $libdir);
	$single->start;
	push @received, my @ids = $single->ids(100);
	ok(ascending(@ids), 'makes IDs from the upgraded embedded registry');
};

is(duplicates(@received), 0, 'no duplicate in all that');

done_testing();
