# idgend under wrk, beside one nginx worker that returns a fixed body.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading interleave median paired target);
use Idgen::Nginx;
use Idgen::Registry;
use Idgen::Service;
use PostgreSQL::Test::Utils;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $service = Idgen::Service->start($registry->conninfo, command => ['build/idgend'])->wait_for_state('ready');
my $body = $service->get('/ids')->{content};
my $nginx = Idgen::Nginx->start(
	"server { listen 0; keepalive_requests 100000000; default_type application/json;
	          add_header Cache-Control no-store; return 200 '$body'; }");

sub wrk
{
	my ($url, $seconds) = @_;
	my %ms = (us => 0.001, ms => 1, s => 1000);
	my ($report) = run_command([ qw(wrk -t1 -c16 --latency), "-d${seconds}s", $url ]);
	my ($p99, $unit, $rate) = $report =~ m{99%\s+([\d.]+)(\w+).*Requests/sec:\s+([\d.]+)}s;

	die "requests failed: $report" if $report =~ /Non-2xx|Socket errors/;
	return { rate => $rate, p99_ms => $p99 * $ms{$unit} };
}

sub resident_kb
{
	return (slurp_file("/proc/$service->{pid}/status") =~ /^VmRSS:\s+(\d+)/m)[0];
}

heading('idgend, under wrk with one thread and 16 kept-alive connections');
target('count=1000, of 4,096,000 IDs/s',
	median(map { wrk($service->url('/ids?count=1000'), 2)->{rate} } 1 .. 3) * 100 * 1000 / 4_096_000, '%', '>= 90');

my $runs = interleave(15, idgend => sub { wrk($service->url('/ids?count=1'), 1) }, nginx => sub { wrk("$nginx->{url}/ids?count=1", 1) });
figure("count=1, $_", median(map { $_->{rate} } @{ $runs->{$_} }), 'req/s') for qw(idgend nginx);
target('idgend / nginx', paired($runs, sub { $_[0]{rate} / $_[1]{rate} }, qw(idgend nginx)), 'x', '>= 0.9');
target('count=1, p99', median(map { $_->{p99_ms} } @{ $runs->{idgend} }), 'ms', '<= 1');

my $early_kb = resident_kb();
wrk($service->url('/ids'), 2) while $service->metric('http_replies_total{status="2xx"}') < 10_000_000;
target('Resident memory after 10 million requests', resident_kb() / 1024, 'MB', '<= 20');
target('Its growth since the runs above', resident_kb() - $early_kb, 'kB', '<= 100');
