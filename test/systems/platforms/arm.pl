# The extension on 64-bit ARM.  QEMU keeps the host's memory ordering, so this finds
# faults of types, alignment and atomic instructions, but not missing barriers.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('arm');
my $script = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';

like($node->sql('SELECT version()'), qr/ on aarch64-/, 'the server is built for ARM');

$node->sql('CREATE TABLE made (id bigint)');
append_to_file($script, 'INSERT INTO made SELECT idgen_next() FROM generate_series(1, 5000)');
command_ok([ qw(pgbench -n -c4 -t10 -f), $script, $node->connstr('postgres') ], 'four sessions make IDs at once');
is($node->sql('SELECT count(DISTINCT id) FROM made'), 200_000, 'which are distinct');

$node->stop('immediate');
$node->start;
is($node->sql('SELECT idgen_next() > max(id) FROM made'), 't', 'and rise across a crash');

done_testing();
