# One node of a Patroni cluster: Patroni, and the server that it runs.
package Member;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Node';

use Idgen::Process;
use Idgen::Util qw(wait_for);
use JSON::PP;
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file);

# Writes the node's configuration, given the address of etcd, and starts Patroni.
sub create
{
	my ($class, $name, $etcd) = @_;
	my $self = $class->new($name);
	my $api = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $address = '127.0.0.1:' . $self->port;
	my %configuration = (
		scope => 'main',
		name => $name,
		etcd3 => { hosts => [$etcd] },
		restapi => { listen => $api, connect_address => $api },
		watchdog => { mode => 'off' },
		bootstrap => {
			dcs => {
				ttl => 20,
				loop_wait => 2,
				retry_timeout => 5,
				maximum_lag_on_failover => 1 << 30,
				postgresql => { use_pg_rewind => JSON::PP::true, parameters => { shared_buffers => '16MB' } },
			},
			initdb => [ 'no-sync', { auth => 'trust' } ],
		},
		postgresql => {
			listen => $address,
			connect_address => $address,
			data_dir => $self->data_dir,
			pgpass => $self->basedir . '/pgpass',
			basebackup => { checkpoint => 'fast' },
			parameters => { unix_socket_directories => $self->host },
			authentication => { map { $_ => { username => scalar getpwuid $> } } qw(superuser replication) },
		});

	append_to_file($self->configuration_file, encode_json(\%configuration));
	$self->start_patroni;
	return $self;
}

sub configuration_file
{
	my ($self) = @_;
	return $self->basedir . '/patroni.yml';
}

# Patroni and the server both write to the node's log file.
sub start_patroni
{
	my ($self) = @_;

	$self->{patroni} =
	  Idgen::Process->start([ 'sh', '-c', 'exec patroni "$0" 2>&1', $self->configuration_file ], output => $self->logfile);
	return;
}

# TERM stops the server too.  KILL leaves it running, in a session of its own.
sub stop_patroni
{
	my ($self, $signal) = @_;
	return $self->{patroni}->finish($signal);
}

sub postmaster_pid
{
	my ($self) = @_;
	return (split /\n/, slurp_file($self->data_dir . '/postmaster.pid'))[0];
}

sub crash
{
	my ($self) = @_;

	$self->{_pid} = $self->postmaster_pid;
	return $self->SUPER::crash;
}

# Whether the server is running, and the condition holds there.  The query is an
# argument, since writing it to a psql that could not connect may break the pipe.
sub satisfies
{
	my ($self, $condition) = @_;
	return (run_command([ qw(psql -XAt -c), "SELECT $condition", $self->connstr('postgres') ]))[0] eq 't';
}

sub wait_until
{
	my ($self, $condition) = @_;
	return wait_for($condition, sub { $self->satisfies($condition) });
}

1;
