# A stock server, without the library, that hosts a shared registry.
package Idgen::Registry;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Node';

use PostgreSQL::Test::Utils qw(slurp_file);

# Takes the arguments of idgen_registry.init, then the options of Idgen::Node.
sub create
{
	my ($class, $name, $arguments, %options) = @_;
	my $self = $class->prepare($name, %options,
		conf => "shared_preload_libraries = ''\n" . ($options{conf} // ''));

	$self->start;
	$self->sql('CREATE ROLE owner LOGIN; CREATE ROLE generator LOGIN');
	$self->add_registry('registry', $arguments);
	return $self;
}

# One server can host several, each in its own database.
sub add_registry
{
	my ($self, $database, $arguments) = @_;

	$self->sql("CREATE DATABASE $database OWNER owner");
	$self->operate(slurp_file('build/idgen-registry.sql'), $database);
	$self->operate("SELECT idgen_registry.init($arguments), idgen_registry.allow('generator')", $database);
	return $self->conninfo($database);
}

# Runs SQL as the registry's owner, who is no superuser.
sub operate
{
	my ($self, $sql, $database) = @_;

	return $self->safe_psql($database // 'registry', $sql, extra_params => [ '-U', 'owner' ]);
}

sub conninfo
{
	my ($self, $database) = @_;

	return sprintf 'host=%s port=%d dbname=%s user=generator', $self->host, $self->port, $database // 'registry';
}

# As idgen_status shows it.
sub label
{
	my ($self, $database) = @_;

	return sprintf '%s:%d/%s', $self->host, $self->port, $database // 'registry';
}

1;
