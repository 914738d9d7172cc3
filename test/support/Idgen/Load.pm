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
	my $self = $class->launch($node, 'SELECT idgen_next()');

	$self->wait_for_ids;
	return $self;
}

# Runs any query that returns IDs, and does not wait for the first.  They reach the
# file through a filter, if one is given.  The database is "postgres" by default.
sub launch
{
	my ($class, $node, $query, $filter, $database) = @_;
	my $self = bless { directory => PostgreSQL::Test::Utils::tempdir(), filter => $filter, database => $database // 'postgres' }, $class;

	append_to_file("$self->{directory}/$_", '') for qw(ids errors);
	$self->{pid} = fork // croak "could not fork: $!";
	POSIX::_exit($self->feed($node, $query)) if $self->{pid} == 0;
	return $self;
}

# Reconnects whenever the server is lost.  The pauses only set the rate.
sub feed
{
	my ($self, $node, $query) = @_;
	my $parent = getppid;
	my $stopped = 0;
	my $running = sub { !$stopped && getppid == $parent };

	$SIG{INT} = $SIG{TERM} = sub { $stopped = 1 };
	open STDOUT, '>>', $self->file or return 1;
	open STDERR, '>>', "$self->{directory}/errors" or return 1;
	my @psql = (qw(psql -XAtq -v VERBOSITY=sqlstate), $node->connstr($self->{database}));
	unshift @psql, 'sh', '-c', '"$@" | "$0"', $self->{filter} if $self->{filter};
	while ($running->())
	{
		open my $psql, '|-', @psql or return 1;
		$psql->autoflush(1);
		usleep(5000) while $running->() && print {$psql} "$query;\n";
		close $psql;
		usleep(100_000) if $running->();
	}
	return 0;
}

sub file
{
	my ($self) = @_;
	return "$self->{directory}/ids";
}

sub ids
{
	my ($self) = @_;
	return slurp_file($self->file) =~ /^(\d+)\n/gm;
}

sub errors
{
	my ($self) = @_;
	return slurp_file("$self->{directory}/errors") =~ /^(.+)\n/gm;
}

sub wait_for_ids
{
	my ($self) = @_;
	my $before = -s $self->file;

	return wait_for('more IDs', sub { -s $self->file > $before + 200 });
}

sub stop
{
	my ($self) = @_;

	kill 'TERM', $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

1;
