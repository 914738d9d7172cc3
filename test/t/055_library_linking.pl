# libidgen under a program of version 1.0, and in one process with the extension.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(passes_tap);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});

passes_tap([ 'build/old_program', $registry->conninfo ], 'a program of version 1.0 runs');

my $module = abs_path('build/library_module.so');
my $node = Idgen::Node->create('node');
my $ids = sprintf q{SELECT (idgen_parts(library_id('%s'))).datacenter, (idgen_parts(idgen_next())).datacenter}, $registry->conninfo;

$node->sql("CREATE FUNCTION library_id(text) RETURNS bigint AS '$module' LANGUAGE C");
is($node->sql($ids), '1|0', 'a module loaded after the extension reaches the library');

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$module, idgen'");
$node->restart;
is($node->sql($ids), '1|0', 'and so does one loaded before it');

done_testing();
