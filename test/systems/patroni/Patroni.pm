# A Patroni cluster of three nodes, with its etcd.
package Patroni;

use strict;
use warnings FATAL => 'all';

use Carp;
use Idgen::Example qw(example);
use Idgen::Process;
use Idgen::Util qw(wait_for);
use JSON::PP;
use List::Util qw(all first);
use Member;
use PostgreSQL::Test::Utils;

sub start_etcd
{
	my ($client, $peer) = map { '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() } 1 .. 2;
	my $etcd = Idgen::Process->start(
		[
			'etcd', '--data-dir=' . PostgreSQL::Test::Utils::tempdir() . '/etcd',
			"--listen-client-urls=http://$client", "--advertise-client-urls=http://$client",
			"--listen-peer-urls=http://$peer", "--initial-advertise-peer-urls=http://$peer",
			"--initial-cluster=default=http://$peer"
		]);

	wait_for('etcd', sub { $etcd->output =~ /ready to serve client requests/ });
	return $client;
}

# Starts the cluster, and then adds idgen to it as the manual says.
sub create
{
	my ($class) = @_;
	my $etcd = start_etcd();
	my $self = bless { members => [ map { Member->create("pg$_", $etcd) } 1 .. 3 ] }, $class;

	$self->wait_until_whole;
	$self->run_example(qr/--pg shared_preload_libraries/);
	wait_for('every node to need a restart', sub { all { $_->{'Pending restart'} } $self->list });
	$self->run_example(qr/patronictl restart/);
	$self->wait_until_whole;
	$self->primary->sql('CREATE EXTENSION idgen');
	return $self;
}

sub members
{
	my ($self) = @_;
	return @{ $self->{members} };
}

# Runs the shell example of docs/fleet.md that matches, with these variables.
sub run_example
{
	my ($self, $pattern, %variables) = @_;

	local %ENV = (%ENV, %variables, CLUSTER => 'main', PATRONICTL_CONFIG_FILE => $self->{members}[0]->configuration_file);
	return system_or_bail('sh', '-ec', example('fleet', 'sh', $pattern));
}

sub patronictl
{
	my ($self, @arguments) = @_;
	return (run_command([ 'patronictl', '-c', $self->{members}[0]->configuration_file, @arguments ]))[0];
}

sub list
{
	my ($self) = @_;
	return @{ decode_json($self->patronictl(qw(list --format json))) };
}

# The hosts and ports of all nodes, as part of a connection string.
sub hosts
{
	my ($self) = @_;
	return 'host=127.0.0.1,127.0.0.1,127.0.0.1 port=' . join ',', map { $_->port } $self->members;
}

# Connects to whichever node is the primary.
sub connstr
{
	my ($self, $database) = @_;
	return $self->hosts . " dbname=$database target_session_attrs=read-write";
}

# Creates a shared registry in this cluster, and returns its connection string.
sub host_registry
{
	my ($self) = @_;

	$self->run_example(qr/createdb ids/, PGHOST => '127.0.0.1', PGPORT => $self->primary->port, DC => 1, PASSWORD => 'secret');
	return $self->hosts . ' dbname=ids user=generator';
}

sub use_registries
{
	my ($self, @registries) = @_;

	$self->run_example(qr/--pg idgen[.]registry/, REGISTRIES => join '; ', @registries);
	$_->wait_for_status(q{state = 'ready' AND scope = 'fleet'}) for $self->members;
	return;
}

sub primary
{
	my ($self) = @_;
	return wait_for('a primary', sub { first { $_->satisfies('NOT pg_is_in_recovery()') } $self->members });
}

sub standbys
{
	my ($self) = @_;
	my $primary = $self->primary;

	return grep { $_ != $primary } $self->members;
}

# Waits until both standbys stream from the primary, and Patroni knows it.
sub wait_until_whole
{
	my ($self) = @_;

	wait_for('two standbys', sub { $self->primary->satisfies(q{count(*) = 2 FROM pg_stat_replication WHERE state = 'streaming'}) });
	wait_for('Patroni to see them', sub { 3 == grep { $_->{State} =~ /^(running|streaming)$/ } $self->list });
	return;
}

sub switch_to
{
	my ($self, $member) = @_;
	my $output = $self->patronictl('switchover', '--force', '--master', $self->primary->name, '--candidate', $member->name);

	croak "could not switch over: $output" unless $output =~ /Successfully switched|status unknown/;
	$member->wait_until('NOT pg_is_in_recovery()');
	return $self->wait_until_whole;
}

# Standbys go first, so that none is promoted.
sub stop
{
	my ($self) = @_;

	$_->stop_patroni('TERM') for $self->standbys, $self->primary;
	return;
}

1;
