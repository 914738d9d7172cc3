# A session that draws IDs in the background and keeps what it receives.
package Idgen::Load;

use strict;
use warnings FATAL => 'all';

use Carp;
use Idgen::Util qw(wait_for);
use POSIX ();
use PostgreSQL::Test::Utils;
use Time::HiRes qw(usleep);

sub start
{
	my ($class, $node) = @_;
	my $self = bless { directory => PostgreSQL::Test::Utils::tempdir() }, $class;

	append_to_file("$self->{directory}/$_", '') for qw(ids errors);
	$self->{pid} = fork // croak "could not fork: $!";
	POSIX::_exit($self->feed($node)) if $self->{pid} == 0;

	$self->wait_for_ids;
	return $self;
}

# The pause only sets the rate.
sub feed
{
	my ($self, $node) = @_;
	my $parent = getppid;
	my $running = 1;

	$SIG{TERM} = sub { $running = 0 };
	open STDOUT, '>>', "$self->{directory}/ids" or return 1;
	open STDERR, '>>', "$self->{directory}/errors" or return 1;
	open my $psql, '|-', qw(psql -XAtq -v VERBOSITY=sqlstate), $node->connstr('postgres') or return 1;
	$psql->autoflush(1);
	usleep(5000) while $running && getppid == $parent && print {$psql} "SELECT idgen_next();\n";
	close $psql;
	return 0;
}

sub ids
{
	my ($self) = @_;
	return slurp_file("$self->{directory}/ids") =~ /^(\d+)\n/gm;
}

sub errors
{
	my ($self) = @_;
	return slurp_file("$self->{directory}/errors") =~ /^(.+)\n/gm;
}

sub wait_for_ids
{
	my ($self) = @_;
	my $before = () = $self->ids;

	return wait_for('more IDs', sub { (() = $self->ids) > $before + 10 });
}

sub stop
{
	my ($self) = @_;

	kill 'TERM', $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

1;
