# A Patroni cluster with default settings, so with the embedded registry.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/patroni';

use Drill;
use Patroni;
use Test::More;

my $cluster = Patroni->create;
my $drill = Drill->start($cluster);

$drill->run;
$drill->measure('Loss of Patroni alone, the old primary living on', sub { $drill->lose_primary(lives_on => 1) });
is($drill->finish, 0, 'no insert is refused');
$cluster->stop;

done_testing();
