# A running idgend, on a free loopback port and a Unix socket.
package Idgen::Service;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Process';

use Carp;
use Exporter qw(import);
use HTTP::Tiny;
use Idgen::Util qw(wait_for);
use IO::Socket::INET;
use JSON::PP qw(decode_json);

our @EXPORT_OK = qw(read_to_end);

# Options: flags (an array), command (by default the sanitized build), socket,
# port, and those of Idgen::Process.
sub start
{
	my ($class, $registries, %options) = @_;
	my $socket = $options{socket} // PostgreSQL::Test::Utils::tempdir_short() . '/idgend.sock';
	my $self = $class->SUPER::start(
		[
			@{ $options{command} // [qw(setarch -R build/asan/idgend)] },
			'--registry', $registries, '--listen', "unix:$socket", '--listen', '127.0.0.1:' . ($options{port} // 0),
			@{ $options{flags} // [] }
		],
		%options);

	$self->{socket} = $socket;
	$self->{port} = wait_for('idgend to listen', sub { ($self->output =~ /listening on 127.0.0.1:(\d+)/)[0] });
	return $self;
}

sub url
{
	my ($self, $path) = @_;
	return "http://127.0.0.1:$self->{port}$path";
}

# HTTP::Tiny's response, with the decoded body as "json".
sub request
{
	my ($self, $method, $path, @options) = @_;
	my $client = HTTP::Tiny->new(keep_alive => 0, proxy => undef, http_proxy => undef);
	my $response = $client->request($method, $self->url($path), @options);

	$response->{json} = decode_json($response->{content})
	  if $response->{content} && ($response->{headers}{'content-type'} // '') eq 'application/json';
	return $response;
}

sub get
{
	my ($self, $path) = @_;
	return $self->request('GET', $path);
}

sub wait_for_state
{
	my ($self, $state) = @_;

	wait_for("state $state", sub { ($self->get('/healthz')->{json}{state} // '') eq $state });
	return $self;
}

sub metric
{
	my ($self, $name) = @_;
	return ($self->get('/metrics')->{content} =~ /^idgen_\Q$name\E (\S+)$/m)[0];
}

# Waits until no connection is open, not even the one that asks.
sub wait_until_alone
{
	my ($self) = @_;

	return wait_for(
		'every connection to close',
		sub {
			my $connection = $self->open_connection;

			print {$connection} "GET /metrics HTTP/1.0\r\n\r\n";
			return read_to_end($connection) =~ /^idgen_http_connections 1$/m;
		});
}

sub open_connection
{
	my ($self) = @_;
	return IO::Socket::INET->new("127.0.0.1:$self->{port}") // croak "could not connect: $!";
}

# All that a connection receives until idgend closes it.
sub read_to_end
{
	my ($connection) = @_;

	local $/ = undef;
	local $SIG{ALRM} = sub { croak 'the connection stayed open' };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	my $text = <$connection>;
	alarm 0;
	return $text // '';
}

1;
