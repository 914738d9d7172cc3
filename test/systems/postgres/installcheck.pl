# "make installcheck" passes against a running server, with nothing of the sandbox's
# but its PostgreSQL.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('installed');
my $tree = PostgreSQL::Test::Utils::tempdir();

system_or_bail('cp', '-r', split(' ', $ENV{TREE_FILES}), $tree);

local %ENV = (%ENV{qw(PATH HOME TMPDIR USER LC_ALL)}, PGHOST => $node->host, PGPORT => $node->port);
my ($report, $errors) = run_command([ qw(make -s -C), $tree, 'installcheck', 'PROVE_FLAGS=-j4' ]);

like($report, qr/All \d+ tests passed/, 'pg_regress passes');
like($report, qr/^Result: PASS$/m, 'the TAP tests pass') or diag $errors;

done_testing();
