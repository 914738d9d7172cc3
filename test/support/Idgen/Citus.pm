# A Citus node, with the extension citus in the database "postgres".
package Idgen::Citus;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Node';

use Carp;
use Idgen::Example qw(example);

# Returns a running node that belongs to no cluster.  The option "libraries" is
# its shared_preload_libraries.
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->prepare(
		$name,
		conf => join "\n",
		sprintf(q{shared_preload_libraries = '%s'}, $options{libraries} // 'citus, idgen'),
		q{listen_addresses = '127.0.0.1'},
		'max_connections = 100',
		'max_worker_processes = 16',
		q{citus.local_hostname = '127.0.0.1'},
		q{citus.node_conninfo = 'sslmode=disable'},
		'citus.enable_statistics_collection = off',
		'citus.shard_count = 6');

	$self->start;
	$self->sql('CREATE EXTENSION citus');
	return $self;
}

# Returns a coordinator and two workers.  They do not have the extension idgen.
sub create_cluster
{
	my ($class, %options) = @_;
	my ($coordinator, @workers) = map { $class->create($_, %options) } qw(coordinator worker1 worker2);

	$coordinator->sql('SELECT citus_set_coordinator_host(' . $coordinator->address . ')');
	$coordinator->add_worker($_) for @workers;
	return ($coordinator, @workers);
}

# The host and the port, as arguments of Citus's functions.
sub address
{
	my ($self) = @_;
	return q{'127.0.0.1', } . $self->port;
}

sub add_worker
{
	my ($self, $worker) = @_;
	return $self->sql('SELECT citus_add_node(' . $worker->address . ')');
}

# Runs a psql script that has the placeholder for this coordinator's address.
sub run_setup
{
	my ($self, $script) = @_;
	my $port = $self->port;

	$script =~ s/host=COORDINATOR port=5432/host=127.0.0.1 port=$port/ or croak "no placeholder in: $script";
	return $self->sql($script);
}

# Gives the cluster a shared registry as the manual says, and waits for its leases.
sub share_registry
{
	my ($self, @workers) = @_;

	$self->run_setup(example('fleet', 'sql', qr/COORDINATOR/));
	$_->wait_for_status(q{state = 'ready' AND scope = 'fleet'}) for $self, @workers;
	return;
}

1;
