# libidgen builds against musl, and passes its tests there.  MUSL_PREFIX has the
# libraries that it needs.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Registry;
use Idgen::Util qw(passes_tap);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'}, conf => q{listen_addresses = 'localhost'});
my @registries =
  ('host=localhost port=' . $registry->port . ' dbname=registry user=generator', 'host=' . PostgreSQL::Test::Utils::tempdir());
my @units = map { 'build/plain/' . basename($_, '.c') } glob 'test/unit/*.c';

local $ENV{PKG_CONFIG_LIBDIR} = "$ENV{MUSL_PREFIX}/lib/pkgconfig";
system_or_bail(
	qw(make -s -j2 CC=musl-gcc COPT=-Werror),
	"LIB_LIBS=-L$ENV{MUSL_PREFIX}/lib -Wl,-rpath,$ENV{MUSL_PREFIX}/lib -lpq -lcrypto",
	'SERVICE_LIBS=$(LIB_LIBS)', qw(lib build/plain/api build/plain/public_forms), @units);

like((run_command([qw(objdump -p build/libidgen.so)]))[0], qr/NEEDED\s+libc[.]so$/m, 'the library needs musl');
like((run_command([qw(readelf -l build/plain/api)]))[0], qr/interpreter: \S+ld-musl/, 'and so do the tests');

passes_tap([$_], basename($_)) for @units;
passes_tap([qw(build/plain/public_forms test/support/data/forms.tsv)], 'the public forms');
passes_tap([ 'build/plain/api', @registries ], 'the API');
passes_tap([ 'build/plain/api', @registries, 'fork' ], 'forked children');
is($registry->operate('SELECT count(*) FROM idgen_registry.leases'), 0, 'closing released every lease');

done_testing();
