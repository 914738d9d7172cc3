# A psql session that can run a statement in the background.  Its first error ends it.
package Idgen::Session;

use strict;
use warnings FATAL => 'all';

use Carp;
use IO::Select;
use IPC::Open3 qw(open3);
use PostgreSQL::Test::Utils ();

my $end_mark = '-- done --';

sub new
{
	my ($class, $node, $database, $role) = @_;
	my $self = bless { node => $node }, $class;

	$self->{child} = open3($self->{input}, $self->{output}, undef,
		qw(psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=verbose -U), $role, $node->connstr($database));
	$self->{pid} = $self->sql('SELECT pg_backend_pid()');
	return $self;
}

# That of the server's process.
sub pid { return shift->{pid}; }

# Sends the SQL, and does not wait for it.
sub start
{
	my ($self, $sql) = @_;

	local $SIG{PIPE} = 'IGNORE';
	$self->{printed} = '';
	$self->{busy} = 1;
	print { $self->{input} } "$sql\n;\n\\echo '$end_mark'\n";
	return $self;
}

# Whether the SQL still runs, after a wait of up to so many seconds for more output.
sub is_busy
{
	my ($self, $seconds) = @_;

	while ($self->{busy} && IO::Select->new($self->{output})->can_read($seconds // 0))
	{
		$self->{failed} = !sysread $self->{output}, $self->{printed}, 65_536, length $self->{printed};
		$self->{busy} = 0 if $self->{failed} || $self->{printed} =~ s/\n?\Q$end_mark\E\n\z//;
	}
	return $self->{busy};
}

# Waits for the SQL, and returns its rows and messages.
sub finish
{
	my ($self) = @_;

	croak "timed out after: $self->{printed}" if $self->is_busy($PostgreSQL::Test::Utils::timeout_default);
	return $self->{printed};
}

# The error that ended the session, with its SQLSTATE, detail and hint; or ''.
sub error
{
	my ($self) = @_;

	return '' unless $self->{failed};
	return $self->{printed} =~ /^((?:ERROR|FATAL): .*)/ms ? $1 : "the session ended: $self->{printed}";
}

sub sql
{
	my ($self, $sql) = @_;
	my $printed = $self->start($sql)->finish;

	croak $self->error if $self->error;
	return $printed;
}

sub DESTROY
{
	my ($self) = @_;

	local $? = 0;
	local $SIG{PIPE} = 'IGNORE';
	close $self->{input};
	kill 'KILL', $self->{child} if $self->{busy};
	waitpid $self->{child}, 0;
	return;
}

1;
