# The Debian packages, built from the archive with another epoch, and unpacked
# over a copy of PostgreSQL.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/packages';

use File::Basename;
use PostgreSQL::Test::Utils;
use Route qw(output_of unpack_archive bare_postgres check_extension check_portable add_registry check_library check_service);
use Test::More;

my $root = bare_postgres();
my $tree = unpack_archive();
my ($major) = output_of('pg_config', '--version') =~ /(\d+)/;
my $epoch_ms = 1_262_304_000_000;

$ENV{PG_SUPPORTED_VERSIONS} = $major;
command_ok([ 'make', '-C', $tree, 'deb', "EPOCH_MS=$epoch_ms" ], 'make deb');

my %packages = map { output_of('dpkg-deb', '-f', $_, 'Package') => $_ } glob "$tree/build/*.deb";
my $extension = "postgresql-$major-idgen";
is_deeply([ sort keys %packages ], [ qw(idgen-portable idgend libidgen-dev libidgen1), $extension ], 'gives five packages');
like(output_of('dpkg-deb', '-f', $packages{$extension}, 'Depends'), qr/\bpostgresql-$major\b/, 'the extension needs its server');
like(output_of('dpkg-deb', '-f', $packages{$extension}, 'Description'), qr/$epoch_ms/, 'and names its epoch');
like(output_of('dpkg-deb', '-c', $packages{idgend}), qr{^-rw------- root/root .* [.]/etc/default/idgend$}m,
	"only root reads the service's settings");
is(output_of('dpkg-deb', '-I', $packages{idgend}, 'conffiles'), '/etc/default/idgend', 'which an upgrade keeps');

# Nothing of the build may be needed from here on.
system_or_bail('dpkg', '-x', $_, $root) for values %packages;
system_or_bail('rm', '-r', "$tree/build");

my $node = check_extension($root);
is($node->sql('SELECT idgen_timestamp(0)'), '2010-01-01 00:00:00+00', 'the extension has the epoch');
check_portable($node, "$root/usr/share/idgen-portable");
ok(-s "$root/usr/share/$_", "the packages carry $_")
  for "postgresql/$major/extension/idgen-portable.sql", 'idgend/idgen-registry-upgrade.sql';

# The registry takes that epoch, and would refuse a library or service with another.
my $registry = add_registry($node, "$root/usr/share/idgend/idgen-registry.sql");
my $libdir = dirname(glob "$root/usr/lib/*/libidgen.so");

@ENV{qw(PKG_CONFIG_SYSROOT_DIR PKG_CONFIG_LIBDIR)} = ($root, "$libdir/pkgconfig");
check_library($node, $registry, $libdir);

my ($program) = slurp_file(output_of('find', $root, '-name', 'idgend.service')) =~ /^ExecStart=(.+)$/m;
check_service($node, $registry, "$root$program");

done_testing();
