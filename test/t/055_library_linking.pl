# libidgen in one process with the extension.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Idgen::Node;
use Idgen::Registry;
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});

# Maps the name of each function that a shared object exports to its symbol version.
sub exports
{
	my ($file) = @_;
	my ($symbols) = run_command([ qw(nm -D --defined-only --with-symbol-versions), $file ]);

	return $symbols =~ /^\w+ T (idgen_\w+)\@*(.*)$/gm;
}

# Stored functions look these up in idgen.so by name, as programs do in libidgen.
my %extension = exports('idgen.so');
my %library = exports('build/libidgen.so.1');
is_deeply(
	{ map { $_ => "$extension{$_} $library{$_}" } grep { exists $library{$_} } keys %extension },
	{ map { ("idgen_$_" => 'IDGEN_EXTENSION IDGEN_1.0') } qw(next next_batch parts timestamp) },
	'only four names are in both, under different symbol versions');

my $module = abs_path('build/library_module.so');
my $node = Idgen::Node->create('node');
my $ids = sprintf q{SELECT (idgen_parts(library_id('%s'))).datacenter, (idgen_parts(idgen_next())).datacenter}, $registry->conninfo;

$node->sql("CREATE FUNCTION library_id(text) RETURNS bigint AS '$module' LANGUAGE C");
is($node->sql($ids), '1|0', 'a module loaded after the extension calls the library');

$node->append_conf('postgresql.conf', "shared_preload_libraries = '$module, idgen'");
$node->restart;
is($node->sql($ids), '1|0', 'and so does one loaded before it');

# The planner recognizes idgen_timestamp by its address, which must not be the library's.
$node->sql('CREATE TABLE events (id bigint)');
like($node->sql(q{EXPLAIN SELECT * FROM events WHERE idgen_timestamp(id) >= '2026-01-01'}),
	qr/\(id >= /, 'the extension then still finds its own functions');

done_testing();
