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
command_ok([ @make, 'clean' ], 'make clean');
command_fails_like([ @make, 'EPOCH_MS=2020-01-01' ], qr/must be a Unix time/, 'a date is no epoch');
command_fails_like([ @make, 'PG_CONFIG=/no/such/pg_config' ], qr/found no PGXS/, 'a wrong PG_CONFIG');
command_ok([ @make, "EPOCH_MS=$twitter_epoch_ms" ], 'make EPOCH_MS');
command_ok([ @make, 'install', "DESTDIR=$stage" ], 'make install, which remembers the epoch');

my ($library) = run_command([ 'find', $stage, '-name', 'idgen.so' ]);
my ($script) = run_command([ 'find', $stage, '-name', 'idgen--1.0--*.sql' ]);
like(slurp_file($script), qr/$twitter_epoch_ms/, 'the upgrade script is installed, with that epoch');

my $node = Idgen::Node->create('build');
my ($stated_format) = slurp_file('Makefile') =~ /^REGISTRY_FORMAT = (\d+)$/m;
is($node->sql('SELECT idgen_registry.format_version()'), $stated_format, "the Makefile states the registry's format");
{
	local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);
	command_like([ @make, 'installcheck', 'REGRESS=test_decode', 'TAP_TESTS=' ], qr/All 1 tests passed/, 'make installcheck');
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$library'\ndynamic_library_path = '" . dirname($library) . q{:$libdir'});
$node->restart;
$node->wait_for_log(qr/epoch is $twitter_epoch_ms, the registry's 1577836800000/);
ok(!$node->sql('SELECT 1 FROM idgen_registry.leases'), 'a registry refuses a generator with another epoch');

is( $node->sql(
		"CREATE FUNCTION tweeted(bigint) RETURNS timestamptz AS '$library', 'idgen_timestamp' LANGUAGE C;
		 SELECT tweeted(1541815603606036480)"),
	'2022-06-28 16:07:40.105+00',
	'that build reads the IDs of the scheme it continues');

done_testing();
