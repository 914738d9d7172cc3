# idgend when it stops, has no lease, or finds the clock set back.
use strict;
use warnings FATAL => 'all';

use Idgen::Clock;
use Idgen::Nginx;
use Idgen::Registry;
use Idgen::Service qw(read_to_end);
use Idgen::Util qw(ascending wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '4 s'});
my $request = "GET /ids HTTP/1.1\r\nHost: x\r\n\r\n";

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

subtest 'two instances behind nginx, under load: one is killed and restarted, then the other' => sub {
	my @services = map { Idgen::Service->start($registry->conninfo)->wait_for_state('ready') } 1 .. 2;
	my $configuration = slurp_file('examples/service/nginx.conf');

	$configuration =~ s/7464/$services[0]{port}/;
	$configuration =~ s{/run/idgend/idgend.sock}{$services[1]{socket}};
	my $nginx = Idgen::Nginx->start($configuration);
	my $wrk = Idgen::Process->start([ qw(wrk -t1 -c8 -d120s --timeout 60s), "$nginx->{url}/ids" ]);

	wait_for('load', sub { $services[0]->metric('ids_issued_total') > 500 });
	for my $turn ([ 0, 'KILL' ], [ 1, 'TERM' ])
	{
		my ($index, $signal) = @$turn;
		my ($stopped, $other) = @services[ $index, 1 - $index ];

		$stopped->finish($signal);
		my $before = $other->metric('ids_issued_total');
		wait_for('load on the other', sub { $other->metric('ids_issued_total') > $before + 1000 });
		$services[$index] = Idgen::Service->start($registry->conninfo, %$stopped{qw(port socket)})->wait_for_state('ready');
	}
	$wrk->finish('INT');

	like($wrk->output, qr/\d{4,} requests in/, 'thousands of requests');
	unlike($wrk->output, qr/Non-2xx|Socket errors/, 'and none failed');
	$_->finish('TERM') for $nginx, @services;
};

subtest 'steps back within the lead, and one past it' => sub {
	my $clock = Idgen::Clock->new;
	my $service = Idgen::Service->start(
		$registry->add_registry('lasting', q{'{2}'}),
		command => ['build/idgend'],
		environment => { $clock->environment, IDGEND_MAX_CLOCK_LEAD => 600_000 })->wait_for_state('ready');
	my @ids;

	is($service->metric('clock_lead_seconds'), 0, 'no lead at first');
	for my $offset (0, -0.02, -0.5, -2, -500)
	{
		$clock->set($offset);
		push @ids, map { @{ $service->get('/ids?count=1000')->{json}{ids} // [] } } 1 .. 5;
	}
	ok(@ids == 25_000 && ascending(@ids), 'no request fails, and the IDs rise');

	my $health = $service->get('/healthz');
	is($health->{status}, 200, 'it is healthy');
	cmp_ok($health->{json}{clock_lead_ms}, '>', 300_000, 'with the lead in its status');
	cmp_ok($service->metric('clock_lead_seconds'), '>', 300, 'and its metrics');
	ok(wait_for('the alert', sub { $service->output =~ /warning: system clock .* run ahead/ }), 'and an alert');

	$clock->set(-1000);
	is_unavailable($service, 'clock_behind', qr/--max-clock-lead/);
	is($service->metric('clock_lead_seconds'), 0, 'which is no lead');
	$service->finish('TERM');
};

subtest 'a clock far back, and no lease' => sub {
	my $clock = Idgen::Clock->new;
	my $service = Idgen::Service->start($registry->conninfo, command => ['build/idgend'], environment => { $clock->environment });

	$service->wait_for_state('ready')->get('/ids');
	$clock->set(-3600);
	is_unavailable($service, 'clock_behind', qr/clock is 3\d{3}[.]\d+ s behind.* max_clock_lead_ms with --max-clock-lead/);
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
