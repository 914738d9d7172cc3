# idgend at its limits, without a lease, and stopping.
use strict;
use warnings FATAL => 'all';

use Idgen::Clock;
use Idgen::Nginx;
use Idgen::Registry;
use Idgen::Service;
use Idgen::Util qw(doc_blocks wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '4 s'});
my $request = "GET /ids HTTP/1.1\r\nHost: x\r\n\r\n";

sub read_to_end
{
	my ($connection) = @_;

	local $/ = undef;
	local $SIG{ALRM} = sub { die 'the connection stayed open' };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	my $text = <$connection>;
	alarm 0;
	return $text // '';
}

sub is_unavailable
{
	my ($service, $state, $reason) = @_;
	my $response = $service->get('/ids');

	is("$response->{status} $response->{headers}{'retry-after'} $response->{json}{error}", "503 1 $state", "$state: 503");
	like($response->{json}{message}, $reason, 'with the reason');
	is($service->get('/healthz')->{status}, 503, 'unhealthy');
	is($service->get('/ids/1')->{status}, 200, 'other requests are served');
	return;
}

subtest 'limits' => sub {
	my $service = Idgen::Service->start($registry->conninfo, flags => [qw(--max-connections 5)])->wait_for_state('ready');

	is($service->request('GET', '/ids', { headers => { padding => 'x' x 9000 } })->{status}, 400, 'headers');
	is($service->request('GET', '/ids', { content => 'x' x 1025 })->{status}, 413, 'body');

	wait_for('no other connection', sub { $service->metric('http_connections') == 1 });
	my @held = map { $service->open_connection } 1 .. 5;
	my @refused = map { $service->open_connection } 1 .. 200;
	is(scalar(grep { read_to_end($_) =~ m{^HTTP/1.1 503.*too_many_connections}s } @refused), 200, 'connections');
	print { $held[4] } $request;
	like(readline $held[4], qr/ 200 /, 'those within the limit are served');
	close $_ for @held;
	$service->wait_for_state('ready');

	my $flood = $service->open_connection;
	my $sent = 0;
	$flood->blocking(0);
	$sent += length $request while $sent < 100e6 && syswrite $flood, $request =~ s/ids/ids?count=1000/r;
	cmp_ok($sent, '<', 100e6, 'a client that never reads is no longer read');
	is($service->get('/ids')->{status}, 200, 'and holds up nobody');
	close $flood;
	is($service->finish('TERM'), 0, 'it stayed up, and clean') or diag $service->output;

	$service = Idgen::Service->start($registry->conninfo, flags => [qw(--idle-timeout 1)]);
	is(read_to_end($service->open_connection), '', 'idle time');
	$service->finish('TERM');
};

subtest 'SIGTERM' => sub {
	my $service = Idgen::Service->start($registry->conninfo)->wait_for_state('ready');
	my ($busy, $idle) = map { $service->open_connection } 1 .. 2;

	print {$busy} substr $request, 0, 20;
	wait_for('both connections', sub { $service->metric('http_connections') == 3 });
	$service->signal('TERM');
	wait_for('the listeners to close', sub { !-e $service->{socket} });
	print {$busy} substr $request, 20;
	like(read_to_end($busy), qr/ 200 .*Connection: close.*"ids"/s, 'a request in flight is finished');
	is($service->finish, 0, 'an idle connection does not keep it alive') or diag $service->output;
	is($registry->operate('SELECT count(*) FROM idgen_registry.leases'), 0, 'the lease is released');
};

subtest 'two instances behind nginx, one killed under load' => sub {
	my @services = map { Idgen::Service->start($registry->conninfo)->wait_for_state('ready') } 1 .. 2;
	my ($configuration) = doc_blocks('docs/service.md', 'nginx');

	$configuration =~ s/7464/$services[0]{port}/;
	$configuration =~ s{/run/idgend/idgend.sock}{$services[1]{socket}};
	my $nginx = Idgen::Nginx->start($configuration);
	my $wrk = Idgen::Process->start([ qw(wrk -t1 -c8 -d120s --timeout 60s), "$nginx->{url}/ids" ]);

	wait_for('load', sub { $services[0]->metric('ids_issued_total') > 500 });
	$services[0]->finish('KILL');
	my $before = $services[1]->metric('ids_issued_total');
	wait_for('more load', sub { $services[1]->metric('ids_issued_total') > $before + 2000 });
	$wrk->finish('INT');

	like($wrk->output, qr/\d{4,} requests in/, 'thousands of requests');
	unlike($wrk->output, qr/Non-2xx|Socket errors/, 'and none failed');
	$_->finish('TERM') for $nginx, $services[1];
};

subtest 'a clock far back, and no lease' => sub {
	my $clock = Idgen::Clock->new;
	my $service = Idgen::Service->start($registry->conninfo, command => ['build/idgend'], environment => { $clock->environment });

	$service->wait_for_state('ready')->get('/ids');
	$clock->set(-3600);
	is_unavailable($service, 'clock_behind', qr/clock is 3\d{3}[.]\d+ s behind/);
	ok(wait_for('the alert', sub { $service->output =~ /warning: system clock is [\d.]+ s behind/ }), 'and an alert');
	$clock->set(0);
	$service->wait_for_state('ready');

	$registry->stop;
	$service->wait_for_state('no_lease');
	is_unavailable($service, 'no_lease', qr/registry ".*": connection to server/);
	$registry->start;
	is($service->wait_for_state('ready')->get('/ids')->{status}, 200, 'it recovers unaided');
};

done_testing();
