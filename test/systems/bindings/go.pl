# The Go library.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/bindings';

use Idgen::Binding qw(install_go);
use Idgen::Project;
use Scenarios qw(start_registry leases check_example check_driver);
use Test::More;

start_registry();
check_example(install_go());

my $project = Idgen::Project->new('test/systems/bindings/go');

$project->run('go mod edit -replace "idgen=$IDGEN/src/go"; go build');
is($project->run('./driver messages'), "0 wrong\n", 'each goroutine gets the message of its own error');
like($project->run('./driver overflow'), qr/^argument: lease_wait_ms must be/, 'a duration past 32 bits does not wrap');
is($project->run('./driver copy') . leases(), "alive\n1 claimed, 0 held", 'a copy of a generator outlives the original');
check_driver($project, './driver');

done_testing();
