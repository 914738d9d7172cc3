# libidgen: its API, its exports and its documented example.
use strict;
use warnings FATAL => 'all';

use Idgen::Example qw(example);
use Idgen::Registry;
use Idgen::Util qw(passes_tap);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'}, conf => q{listen_addresses = 'localhost'});
my $directory = PostgreSQL::Test::Utils::tempdir();
my @registries = ('host=localhost port=' . $registry->port . ' dbname=registry user=generator', "host=$directory");

passes_tap([ "build/$_/api", @registries ], "the API, under $_") for qw(asan tsan);
{
	# A child leaves its copy of the parent's connection alone, on purpose.
	local $ENV{ASAN_OPTIONS} = 'detect_leaks=0';
	passes_tap([ 'build/asan/api', @registries, 'fork' ], 'four forked children');
}
for my $kernel ([ ignores => () ], [ refuses => 'IDGEN_REFUSE_ADVICE=1' ])
{
	my ($verb, @environment) = @$kernel;

	passes_tap([ 'env', 'LD_PRELOAD=build/fake_madvise.so', @environment, 'build/api', @registries, 'fork' ],
		"and where the kernel $verb MADV_WIPEONFORK");
}
is($registry->operate('SELECT count(*) FROM idgen_registry.leases'), 0, 'closing released every lease');

my @declared = sort { $a cmp $b } (slurp_file('src/lib/idgen.h') =~ /^IDGEN_API [^(]*?(idgen_\w+)[(]/gm);
for my $library ([ '-D', 'build/libidgen.so' ], ['build/libidgen.a'])
{
	my ($symbols) = run_command([ qw(nm -g --defined-only), @$library ]);
	is_deeply([ sort { $a cmp $b } ($symbols =~ /^\w+ [^A] ([^@\s]+)/gm) ], \@declared, "$library->[-1] exports the API alone");
}
like((run_command([qw(objdump -p build/libidgen.so)]))[0], qr/SONAME\s+libidgen[.]so[.]1$/m, 'it has a soname');

system_or_bail('make', '-s', 'CC=gcc', 'install-libidgen', "PREFIX=$directory");
append_to_file("$directory/example.c", slurp_file('examples/library/c/example.c'));
local @ENV{qw(PKG_CONFIG_PATH LD_LIBRARY_PATH REGISTRIES)} =
  ("$directory/lib/pkgconfig", "$directory/lib", $registry->conninfo);
command_like(
	[ 'sh', '-ec', "cd $directory\n" . example('languages', 'sh', qr/example[.]c/) ],
	qr/^\d{18,19} was made at Unix time \d{13} ms$/,
	'the example builds with pkg-config, and runs');

done_testing();
