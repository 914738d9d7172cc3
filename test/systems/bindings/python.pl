# The Python library.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/bindings';

use HTTP::Tiny;
use Idgen::Binding qw(install_python);
use Idgen::Project;
use Idgen::Util qw(duplicates wait_for);
use Scenarios qw(start_registry leases held_leases idgen_version check_example check_driver check_exit);
use Test::More;

start_registry();
check_example(install_python());

my $project = Idgen::Project->new('test/systems/bindings/python');
my $driver = 'python3 -u driver.py';
my $version = idgen_version();

like($project->run('PIP_QUIET=0 python3 -m pip show --files idgen'), qr/^Version: \Q$version\E\n.*_native[.]pyi.*py[.]typed/ms,
	"the package has idgen's version, and its types");

my @ids = split ' ', $project->run("$driver fork");
is(scalar @ids, 14_000, 'a parent, three children and their children make IDs with one generator');
is(duplicates(@ids), 0, 'none repeats');
is(leases(), '7 claimed, 0 held', 'each process took one lease for all its threads, and released it');

my $server = $project->start('python3 -m gunicorn --preload --workers 2 --max-requests 20 --no-control-socket --bind 127.0.0.1:0 app');
my $url = wait_for('gunicorn', sub { ($server->output =~ /Listening at: (\S+) /)[0] });
my @replies = map { HTTP::Tiny->new(no_proxy => '127.0.0.1')->get($url)->{content} } 1 .. 100;

is(scalar(grep { /\A\w{13}\z/ } @replies), 100, 'gunicorn serves IDs while it replaces its workers');
is(duplicates(@replies), 0, 'none repeats');

# A worker that is already exiting has no signal handler left, and would be killed with its lease.
wait_for(
	'the retiring workers to be replaced',
	sub {
		my $log = $server->output;
		return (() = $log =~ /Booting worker/g) == 2 + (() = $log =~ /Autorestarting worker/g);
	});
kill 'TERM', $server->{pid};
is($server->finish, 0, 'it stops cleanly');
like(leases(), qr/^[67] claimed, 0 held$/, 'the master and each worker had a lease, and released it');

my $family = $project->start("$driver terminate");
wait_for('two processes to make IDs', sub { $family->output =~ /^\d+\n\d+\n/m });
is($family->finish('TERM'), 15, 'SIGTERM ends a program that has no handler');
wait_for('its child to release', sub { !held_leases() });
like($family->output, qr/\Achild ended with 15\n\d+\n\d+\n\z/, 'and a child that has no lease, all without an exception');
is(leases(), '2 claimed, 0 held', 'the leases are released first');
like($project->run("$driver handle_sigterm"), qr/\A\d+\n\z/, "a program's own handler stays, and can make IDs");
is(leases(), '1 claimed, 0 held', 'its lease is released at exit');

check_exit($project, $driver);
check_driver($project, $driver);

done_testing();
