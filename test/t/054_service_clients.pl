# idgend and careless clients.
use strict;
use warnings FATAL => 'all';

use Idgen::Registry;
use Idgen::Service qw(read_to_end);
use Idgen::Util qw(ascending seconds_now wait_for);
use IO::Socket::UNIX;
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Socket qw(SHUT_WR);
use Test::More;

local $SIG{PIPE} = 'IGNORE';

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $head = "GET /ids HTTP/1.1\r\nHost: x\r\n";
my $request = "$head\r\n";

# No deadline comes to the rescue of this one.
my $service = Idgen::Service->start($registry->conninfo, flags => [qw(--idle-timeout 86400)])->wait_for_state('ready');

# Waits for a fifth of a second in which idgend's main thread is scheduled for under 2% of the time.
# Time in the run queue counts too, so a loaded machine hides no spin.
sub falls_asleep
{
	my ($process) = @_;
	my $busy_seconds = sub { sum((split ' ', slurp_file("/proc/$process->{pid}/schedstat"))[ 0, 1 ]) / 1e9 };
	my ($since, $busy) = (seconds_now(), $busy_seconds->());

	return wait_for(
		'idgend to sleep',
		sub {
			my $elapsed = seconds_now() - $since;

			return 0 if $elapsed < 0.2;
			my $before = $busy;
			($since, $busy) = (seconds_now(), $busy_seconds->());
			return $busy - $before < 0.02 * $elapsed && slurp_file("/proc/$process->{pid}/stat") =~ /[)] S /;
		});
}

# A client sees the end of its connection just before the socket is closed.
sub open_files
{
	my ($process) = @_;

	$process->wait_until_alone;
	falls_asleep($process);
	return scalar(my @files = glob "/proc/$process->{pid}/fd/*");
}

# Stopped meanwhile, idgend finds the text and the hang-up together.
sub send_and_hang_up
{
	my ($connection, $text) = @_;

	$service->signal('STOP');
	print {$connection} $text;
	shutdown $connection, SHUT_WR;
	$service->signal('CONT');
	return read_to_end($connection);
}

my $files_at_rest = open_files($service);

subtest 'sizes' => sub {
	is($service->request('GET', '/ids', { headers => { padding => 'x' x 8000 } })->{status}, 200, 'large headers');
	is($service->request('GET', '/ids', { headers => { padding => 'x' x 9000 } })->{status}, 400, 'too large');
	is($service->request('GET', '/ids', { content => 'x' x 1024 })->{status}, 200, 'a body');
	is($service->request('GET', '/ids', { content => 'x' x 1025 })->{status}, 413, 'too large');
};

subtest 'a chunked request, and 40,000 bytes with no newline' => sub {
	for my $start ('0', 'a', 'x', '1;')
	{
		my $connection = $service->open_connection;

		print {$connection} "${head}Transfer-Encoding: chunked\r\n\r\n" . $start x 40_000;
		ok(defined read_to_end($connection) && falls_asleep($service), "closed, when they start with $start");
	}
};

subtest 'pipelining and hanging up' => sub {
	for my $count (1, 100, 1000)
	{
		for my $connection ($service->open_connection, IO::Socket::UNIX->new($service->{socket}))
		{
			my @ids = send_and_hang_up($connection, $request x $count) =~ /"ids":\["(\d+)"\]/g;
			ok(@ids == $count && ascending(0, @ids), "$count replies in order, over " . ref $connection);
		}
	}
	is(send_and_hang_up($service->open_connection, $head), '', 'half a request is dropped at once');
};

subtest 'a client that never reads' => sub {
	my $flood = $service->open_connection;
	my $sent = 0;

	$flood->blocking(0);
	$sent += length $request while $sent < 100e6 && syswrite $flood, $request =~ s/ids/ids?count=1000/r;
	cmp_ok($sent, '<', 100e6, 'is no longer read');
	ok(falls_asleep($service), 'costs no time');
	is($service->get('/ids')->{status}, 200, 'and holds up nobody');
};

subtest 'requests of random parts, many of which fill the memory for a connection' => sub {
	my @targets = ('count=1&', 'a&', '%', '%00', '/', ' ', "\0", "\xff");
	my @headers = (
		"a: b\r\n", " folded\r\n", 'a=b; ', 'x', ':', "\r", "\n", "\0", 'Cookie: ', "Content-Length: 5\r\n",
		"Content-Length: x\r\n", "Expect: 100-continue\r\n", "Transfer-Encoding: gzip\r\n", "\r\n$request");
	my $some = sub { join '', map { $_[ rand @_ ] x 2**(rand(13) - 3) } 0 .. rand 3 };

	srand 1;
	for (1 .. 1000)
	{
		my $connection = $service->open_connection;
		my $text = 'GET /ids?' . $some->(@targets) . " HTTP/1.1\r\n" . $some->(@headers) . "\r\n\r\n$request";

		print {$connection} substr $text, 0, 20_000;
		close $connection;
		$service->get('/ids/1');
	}
	ok($service->wait_until_alone && falls_asleep($service), 'each connection is closed');
};

is(open_files($service), $files_at_rest, 'no socket has leaked');
is($service->finish('TERM'), 0, 'the sanitizers found nothing') or diag $service->output;

subtest 'the deadline' => sub {
	my $limited = Idgen::Service->start($registry->conninfo, flags => [qw(--idle-timeout 3)])->wait_for_state('ready');
	my $working = $limited->open_connection;
	my $silent = $limited->open_connection;
	my @slow = map { $limited->open_connection } 1 .. 3;

	print { $slow[1] } "${head}Padding: ";
	print { $slow[2] } "${head}Content-Length: 1000\r\n\r\n";
	my $bytes = 0;
	wait_for(
		'the slow clients to be cut off',
		sub {
			print {$working} $request;
			return ++$bytes == 1000 || !grep { syswrite $_, 'x' } @slow;
		});
	cmp_ok($bytes, '<', 1000, 'ends a trickle in the request line, the headers and the body');
	is(read_to_end($silent), '', 'and silence');
	is($limited->metric('http_connections_timed_out_total'), 4, 'which is counted');

	print {$working} $request;
	shutdown $working, SHUT_WR;
	is(scalar(() = read_to_end($working) =~ /"ids"/g), $bytes + 1, 'but not an older connection that is in use');
	is($limited->finish('TERM'), 0, 'clean') or diag $limited->output;
};

subtest 'too many connections' => sub {
	my $limited = Idgen::Service->start($registry->conninfo, flags => [qw(--max-connections 5)])->wait_for_state('ready');

	$limited->wait_until_alone;
	my @held = map { $limited->open_connection } 1 .. 5;
	my @refused = map { $limited->open_connection } 1 .. 200;
	is(scalar(grep { read_to_end($_) =~ m{^HTTP/1.1 503.*too_many_connections}s } @refused), 200, 'get 503');
	print { $held[4] } $request;
	like(readline $held[4], qr/ 200 /, 'those within the limit are served');
	close $_ for @held;
	$limited->wait_for_state('ready');
	is($limited->finish('TERM'), 0, 'clean') or diag $limited->output;
};

subtest '100 inherited descriptors, a limit of 1,024, and 1,000 connections' => sub {
	my $inherit = 'ulimit -n 1024; for _ in {1..100}; do exec {file}</dev/null; done; exec build/idgend "$@"';
	my $limited =
	  Idgen::Service->start($registry->conninfo, command => [ qw(bash -ec), $inherit, 'bash' ], flags => [qw(--max-connections 960)])
	  ->wait_for_state('ready');
	my @held = map { $limited->open_connection } 1 .. 1000;

	like(read_to_end($held[-1]), qr/too_many_connections/, 'those that do not fit get 503');
	ok(falls_asleep($limited), 'it does not spin');

	my $session = q{SELECT pid FROM pg_stat_activity WHERE usename = 'generator'};
	my $old = $registry->sql($session);
	$registry->sql("SELECT pg_terminate_backend($old)");
	ok($registry->wait_until("($session) <> $old"), 'and has files left to reach its registry');

	close $_ for splice @held;
	$limited->wait_for_state('ready');
	is(scalar(() = $limited->output =~ /could not accept a connection: Too many open files/g), 1, 'one line in the log');
	is($limited->finish('TERM'), 0, 'clean');
};

subtest 'no file at all for a new connection' => sub {
	my $limited = Idgen::Service->start($registry->conninfo, command => ['build/idgend'])->wait_for_state('ready');

	system_or_bail('prlimit', "--pid=$limited->{pid}", '--nofile=' . open_files($limited) . ':');
	my @waiting = map { $limited->open_connection } 1 .. 5;
	wait_for('a warning', sub { $limited->output =~ /could not accept/ });
	ok(falls_asleep($limited), 'it backs off');

	system_or_bail('prlimit', "--pid=$limited->{pid}", '--nofile=1024:');
	print { $waiting[-1] } $request;
	like(readline $waiting[-1], qr/ 200 /, 'and serves the connection when it can');
	close $_ for @waiting;
	is($limited->finish('TERM'), 0, 'clean');
};

done_testing();
