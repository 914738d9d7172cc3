# Installing the extension, the library and the service from the source archive.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/packages';

use File::Basename;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Route qw(output_of unpack_archive bare_postgres check_extension check_portable add_registry check_library check_service);
use Test::More;

my $root = bare_postgres();
my $tree = unpack_archive();
my $prefix = PostgreSQL::Test::Utils::tempdir();
my $archive = basename($ENV{IDGEN_ARCHIVE});

my $meta = decode_json(slurp_file("$tree/META.json"));
ok($meta->{$_}, "META.json has $_, which PGXN requires") for qw(abstract license maintainer meta-spec);
is("$meta->{name}-$meta->{version}.tar.gz", $archive, 'it names the archive');
for my $kind (qw(idgen idgen53))
{
	is($meta->{provides}{$kind}{version}, $meta->{version}, "it provides that version of $kind");
	ok(-f "$tree/$meta->{provides}{$kind}{$_}", "its $_ is there") for qw(file docfile);
}

command_ok([ 'make', '-C', $tree ], 'make');
command_ok([ 'make', '-C', $tree, 'install' ], 'make install');
command_ok([ 'make', '-C', $tree, 'install-libidgen', 'install-idgend', "PREFIX=$prefix" ], 'the library and the service');
is(output_of("$prefix/bin/idgend", '--version'), "idgend $meta->{version}", 'the build has the same version');

my $node = check_extension($root);
my $extension_dir = output_of('pg_config', '--sharedir') . '/extension';
my $registry = add_registry($node, "$extension_dir/idgen-registry.sql");

check_portable($node, "$tree/portable");

$ENV{PKG_CONFIG_PATH} = "$prefix/lib/pkgconfig";
check_library($node, $registry, "$prefix/lib");
check_service($node, $registry, "$prefix/bin/idgend");
$node->stop;

command_ok([ 'make', '-C', $tree, 'dist', 'EPOCH_MS=1' ], 'make dist, without git and after a build');
is(output_of('tar', '-tf', "$tree/build/$archive"), output_of('tar', '-tf', $ENV{IDGEN_ARCHIVE}), 'packs the same files');
like(output_of('tar', '-xOf', "$tree/build/$archive", '--wildcards', '*/portable/idgen-portable.sql'),
	qr/count from Unix millisecond 1577836800000/, 'and always the default epoch');

command_ok([ 'make', '-C', $tree, 'uninstall' ], 'make uninstall');
is(output_of('find', $root, '-name', 'idgen*'), '', 'leaves nothing in PostgreSQL');

done_testing();
