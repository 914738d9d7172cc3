# Building and installing as any PGXS extension, and with another epoch.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $tree = PostgreSQL::Test::Utils::tempdir();
my $stage = PostgreSQL::Test::Utils::tempdir();
my @make = ('make', '-s', '-C', $tree, 'CC=gcc');
my $twitter_epoch_ms = 1_288_834_974_657;

delete $ENV{EPOCH_MS};
system_or_bail('cp', '-r', split(' ', $ENV{TREE_FILES}), $tree);
command_ok([ @make, 'clean' ], 'make clean succeeds');

my @help = split /\n/, (run_command([ @make, 'help' ]))[0];
my @offered = map { /^  (\S.*?)(?:  |$)/ ? split(/, /, $1 =~ s/ \w+=\w+//r) : () } @help;
my %is_target = map { $_ => 1 } (run_command([ @make, qw(--print-data-base help) ]))[0] =~ /^([\w-]+):/gm;

ok(@help <= 30 && !grep({ length > 100 } @help), 'make help fits 30 lines of 100 columns');
ok(@offered && !grep({ !$is_target{$_} } @offered), 'each target that make help offers exists') or diag "@offered";
command_fails_like([ @make, 'test-with', @$_ ], qr/^  citus +run a Citus/m, "make test-with lists the names when given (@$_)")
  for [], ['SYSTEM=citrus'];
command_fails_like([ @make, 'bench', 'BENCHMARKS=shrot' ], qr/^  short$/m, 'make bench lists the names when given a wrong one');

command_fails_like([ @make, 'EPOCH_MS=2020-01-01' ], qr/must be a Unix time/, 'make refuses a date as EPOCH_MS');
command_fails_like([ @make, 'PG_CONFIG=/no/such/pg_config' ], qr/found no PGXS/, 'make names a wrong PG_CONFIG as the cause of its failure');
command_ok([ @make, "EPOCH_MS=$twitter_epoch_ms" ], 'make succeeds with another EPOCH_MS');
command_ok([ @make, 'install', "DESTDIR=$stage" ], 'make install succeeds without being given the epoch again');

my ($library) = run_command([ 'find', $stage, '-name', 'idgen.so' ]);
my ($script) = run_command([ 'find', $stage, '-name', 'idgen--1.0--*.sql' ]);
like(slurp_file($script), qr/$twitter_epoch_ms/, 'the upgrade script is installed, with the epoch of the build');

my $node = Idgen::Node->create('build');
my ($stated_format) = slurp_file('Makefile') =~ /^REGISTRY_FORMAT = (\d+)$/m;
is($node->sql('SELECT idgen_registry.format_version()'), $stated_format, "the Makefile states the registry's format");
{
	local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);

	# pg_regress complains of this limit, which "sudo -i" can set, and goes on.
	command_checks_all(
		[ qw(prlimit --core=0), @make, 'installcheck', 'REGRESS=test_decode', 'TAP_TESTS=' ],
		0, [qr/All 1 tests passed/], [qr/\A(?:.*could not set core size.*\n)?\z/],
		'make installcheck passes where the hard limit on core files is 0:');
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$library'\ndynamic_library_path = '" . dirname($library) . q{:$libdir'});
$node->restart;
$node->wait_for_log(qr/epoch is $twitter_epoch_ms, the registry's 1577836800000/);
ok(!$node->sql('SELECT 1 FROM idgen_registry.leases'), 'a registry refuses a generator with another epoch');

is( $node->sql(
		"CREATE FUNCTION tweeted(bigint) RETURNS timestamptz AS '$library', 'idgen_timestamp' LANGUAGE C;
		 SELECT tweeted(1541815603606036480)"),
	'2022-06-28 16:07:40.105+00',
	"a build with Twitter's epoch reads the time of a tweet's ID");

done_testing();
