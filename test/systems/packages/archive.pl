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
is("$meta->{name}-$meta->{version}.tar.gz", $archive, "META.json has the archive's name and version");
for my $kind (qw(idgen idgen53))
{
	is($meta->{provides}{$kind}{version}, $meta->{version}, "META.json provides the archive's version of $kind");
	ok(-f "$tree/$meta->{provides}{$kind}{$_}", "the $_ that META.json names for $kind is in the archive") for qw(file docfile);
}

command_ok([ 'make', '-C', $tree ], 'make succeeds in the unpacked archive');
command_ok([ 'make', '-C', $tree, 'install' ], 'make install succeeds in the unpacked archive');
command_ok([ 'make', '-C', $tree, 'install-libidgen', 'install-idgend', "PREFIX=$prefix" ], 'the library and the service install from the archive');
is(output_of("$prefix/bin/idgend", '--version'), "idgend $meta->{version}", 'idgend has the version of META.json');

my $node = check_extension($root);
my $extension_dir = output_of('pg_config', '--sharedir') . '/extension';
my $registry = add_registry($node, "$extension_dir/idgen-registry.sql");

check_portable($node, "$tree/portable");

$ENV{PKG_CONFIG_PATH} = "$prefix/lib/pkgconfig";
check_library($node, $registry, "$prefix/lib");
check_service($node, $registry, "$prefix/bin/idgend");
$node->stop;

command_ok([ 'make', '-C', $tree, 'dist', 'EPOCH_MS=1' ], 'make dist succeeds without git and after a build');
is(output_of('tar', '-tf', "$tree/build/$archive"), output_of('tar', '-tf', $ENV{IDGEN_ARCHIVE}),
	'make dist in the unpacked archive packs the same files');
like(output_of('tar', '-xOf', "$tree/build/$archive", '--wildcards', '*/portable/idgen-portable.sql'),
	qr/count from Unix millisecond 1577836800000/, 'make dist packs the default epoch, whatever EPOCH_MS says');

command_ok([ 'make', '-C', $tree, 'uninstall' ], 'make uninstall succeeds');
is(output_of('find', $root, '-name', 'idgen*'), '', 'make uninstall leaves nothing in PostgreSQL');

done_testing();
