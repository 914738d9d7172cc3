# idgend: its routes, its flags and its real clients.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Example qw(example);
use Idgen::Registry;
use Idgen::Service qw(read_to_end);
use Idgen::Util qw(ascending duplicates wait_for);
use IPC::Run;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $service = Idgen::Service->start($registry->conninfo . ' password=hunter2')->wait_for_state('ready');
my $api = decode_json(slurp_file('docs/openapi.json'));

sub replies
{
	my ($request, $status, $schema) = @_;
	my $response = $service->request(split ' ', $request);

	is_deeply(
		[ $response->{status}, $response->{headers}{'cache-control'}, sort keys %{ $response->{json} } ],
		[ $status, 'no-store', sort @{ $api->{components}{schemas}{$schema}{required} } ],
		"$request: $status, as the OpenAPI file says");
	return $response;
}

subtest 'making IDs' => sub {
	like(replies('GET /ids', 200, 'Ids')->{content}, qr/^\{"ids":\["\d+"\]\}$/, 'one, as a string');
	like(replies('GET /ids?COUNT=+2&format=Number&_=1', 200, 'Ids')->{content}, qr/^\{"ids":\[\d+,\d+\]\}$/, 'or as numbers');

	like(replies('GET /ids?count=2&format=text', 200, 'Ids')->{content}, qr/^\{"ids":\["\w{13}","\w{13}"\]\}$/, 'or as text');

	my @ids = map { @{ $service->get('/ids?count=1000')->{json}{ids} } } 1 .. 10;
	my $worker = $service->metric('worker_id');
	ok(@ids == 10_000 && ascending(@ids), 'ascending');
	is(scalar(grep { ($_ >> 12 & 1023) != $worker } @ids), 0, 'all on its own worker ID');
	is($service->metric('ids_issued_total'), 10_005, 'and counted');
};

subtest 'decoding' => sub {
	is_deeply(
		replies('GET /ids/584531627733045253', 200, 'Parts')->{json},
		{ id => '584531627733045253', created_at => '2024-06-01T00:00:00.124Z', datacenter => 1, worker_id => 37, sequence => 5 },
		'every field');
	is($service->get('/ids/9223372036854775807')->{json}{created_at}, '2089-09-06T15:47:35.551Z', 'the last ID');
	is($service->get('/ids/o122-1h8q-1mmzr?format=Text')->{json}{id}, '38352658567418872', 'the text form');

	my ($before, $text, $after) = map { $service->get("/ids?format=$_")->{json}{ids}[0] } qw(string text string);
	ok(ascending($before, $service->get("/ids/$text?format=text")->{json}{id}, $after), 'which /ids gives too');
};

subtest 'bad requests' => sub {
	replies("GET /ids?$_", 400, 'Error')
	  for qw(count=0 count=1001 count=-1 count=1.5 count=1e2 count= count count=5%00 count=1&count=2
	  count=99999999999999999999 format=xml format);
	replies("GET /ids/$_", 400, 'Error') for qw(-1 abc 12x 9223372036854775808 1%00 %22%FF 01221H8Q1MMZR);
	replies("GET /ids/$_?format=text", 400, 'Error') for qw(1 01221H8Q1MMZU 01221H8Q1MMZR%00 FZZZZZZZZZZZZ);
	like($service->get('/ids?count=0')->{json}{message}, qr/from 1 to 1000/, 'the reason');
	replies("GET $_", 404, 'Error') for qw(/ /idsx /ids/1/2);
	is(replies("$_ /ids", 405, 'Error')->{headers}{allow}, 'GET', 'Allow') for qw(POST DELETE PATCH OPTIONS BREW);
	is(replies('POST /healthz', 405, 'Error')->{headers}{allow}, 'GET, HEAD', 'Allow');
	is($service->request('HEAD', '/ids')->{status}, 405, 'HEAD makes no IDs');
};

subtest 'health and metrics' => sub {
	replies('GET /healthz', 200, 'Health');

	my $connection = $service->open_connection;
	print {$connection} "HEAD /healthz HTTP/1.1\r\nHost: x\r\n\r\nGET http://x/ids/1 HTTP/1.0\r\n\r\n";
	like(read_to_end($connection), qr{^HTTP/1.1 200 (?:.+\r\n)+\r\nHTTP/1.1 200 (?s:.*)"id":"1"}, 'HEAD has no body; a target may be a URL');
	is($service->get(s/[{]id[}]/1/r)->{status}, 200, "$_ is served") for sort keys %{ $api->{paths} };
	ok(IPC::Run::run([qw(promtool check metrics)], \$service->get('/metrics')->{content}), 'promtool accepts the metrics');
};

subtest 'the documented clients, over TCP and a Unix socket' => sub {
	my %runners = (sh => [qw(sh -e)], js => [qw(node --input-type=module)], python => [qw(/usr/bin/python3 -)]);
	my %clients = (
		sh => example('languages', 'sh', qr/curl/),
		js => slurp_file('examples/service/client.mjs'),
		python => slurp_file('examples/service/client.py'));
	my %counts = (sh => 6, js => 2000, python => 2000);

	for my $language (sort keys %runners)
	{
		my $code = $clients{$language};
		$code =~ s/7464/$service->{port}/g;
		$code =~ s{/run/idgend/idgend.sock}{$service->{socket}}g;

		ok(IPC::Run::run($runners{$language}, \$code, \my $output), "$language runs");
		my @ids = $output =~ /(\d{18,19})/g;
		ok(@ids == $counts{$language} && ascending(@ids), "$language: distinct values");

		# Rounding would break the run of sequence numbers.
		my @gaps = grep { $ids[$_] != $ids[ $_ - 1 ] + 1 && $ids[$_] >> 22 == $ids[ $_ - 1 ] >> 22 } 1 .. $#ids;
		is(scalar @gaps, 0, "$language: exact values");
	}
};

subtest 'the library, the service and a server on one registry' => sub {
	my $node = Idgen::Node->create('node', registries => [$registry]);
	my $library = Idgen::Process->start([ 'build/draw', $registry->conninfo, 12 ]);
	my @ids;

	wait_for('the library', sub { $library->output });
	push @ids, $node->ids(5000), @{ $service->get('/ids?count=1000')->{json}{ids} } for 1 .. 10;
	is($registry->operate('SELECT count(*) FROM idgen_registry.leases WHERE connected'), 3, 'three leases');
	$library->finish('KILL');
	is(duplicates(@ids, split /\n/, $library->output), 0, 'no ID in common');
};

subtest 'flags' => sub {
	my @list = ('--registry', $registry->conninfo);
	my $directory = PostgreSQL::Test::Utils::tempdir_short();

	command_like([qw(build/idgend --help)], qr/Usage: idgend/, '--help');
	my ($version) = slurp_file('idgen.control') =~ /^default_version = '(.*)'/m;
	command_like([qw(build/idgend --version)], qr/^idgend \Q$version\E[.]\d+$/, '--version');
	append_to_file("$directory/precious", 'data');
	command_fails_like([ 'build/idgend', @{ $_->[0] } ], $_->[1], "refuses: $_->[1]")
	  for [ [], qr/IDGEND_REGISTRY is required/ ],
	  [ ['--regsitry=password=hunter2'], qr/--regsitry is not a flag of this program; see/ ],
	  [ ['--listen'], qr/--listen needs a value/ ],
	  [ [qw(--registry password=hunter2;oops)], qr/entry 2 of the registry list is neither/ ],
	  [ [ @list, qw(--sequence-bits 7) ], qr/from 8 to 16/ ],
	  [ [ @list, qw(--max-clock-lead 3600001) ], qr/IDGEND_MAX_CLOCK_LEAD.* from 0 to 3600000/ ],
	  [ [ @list, qw(--listen 127.0.0.1:70000) ], qr/port up to 65535/ ],
	  map { [ [ @list, '--listen', $_ ], qr/already in use/ ] } "127.0.0.1:$service->{port}", "unix:$service->{socket}",
	  "unix:$directory/precious";
	is(slurp_file("$directory/precious"), 'data', 'a file in the way is left alone');

	my $other = Idgen::Process->start(['build/idgend'],
		environment => { IDGEND_REGISTRY => $registry->conninfo, IDGEND_LISTEN => " :0 , UNIX:$directory/s" });
	wait_for('a lease', sub { $other->output =~ /leased worker ID/ && -S "$directory/s" });
	like($other->output, qr/listening on 127.0.0.1:/, 'the environment serves too, and the host defaults to loopback');
	$other->finish('KILL');
	is(Idgen::Service->start($registry->conninfo, socket => "$directory/s")->finish('INT'), 0, 'a stale socket is replaced');
};

unlike(slurp_file("/proc/$service->{pid}/cmdline") . $service->output, qr/hunter2/, 'the password shows nowhere');
is($service->finish('TERM'), 0, 'the sanitizers found nothing') or diag $service->output;

done_testing();
