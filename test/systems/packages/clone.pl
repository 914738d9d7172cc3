# Installing from a git clone.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/packages';

use PostgreSQL::Test::Utils;
use Route qw(bare_postgres check_extension);
use Test::More;

my $root = bare_postgres();
my $tree = PostgreSQL::Test::Utils::tempdir();

# The copy belongs to whoever ran make, who need not be the sandbox's user.
$ENV{GIT_CONFIG_GLOBAL} = PostgreSQL::Test::Utils::tempdir() . '/gitconfig';
system_or_bail(qw(git config --global safe.directory), $ENV{IDGEN_REPOSITORY});

command_ok([ 'git', 'clone', "file://$ENV{IDGEN_REPOSITORY}", $tree ], 'git clone');
command_ok([ 'make', '-C', $tree ], 'make');
command_ok([ 'make', '-C', $tree, 'install' ], 'make install');
command_like([ 'git', '-C', $tree, 'status', '--porcelain' ], qr/\A\z/, 'git ignores all that was built');
check_extension($root);

done_testing();
