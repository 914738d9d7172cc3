# A background program that ends with the test.
package Idgen::Process;

use strict;
use warnings FATAL => 'all';

use Carp;
use POSIX ();
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

my %running;

# So that END blocks run.
$SIG{INT} = $SIG{TERM} = sub { exit 1 };

# Options: environment (a hash), and output (a file, apart from the log).  Signals
# reach the program's children too.
sub start
{
	my ($class, $command, %options) = @_;
	my $self = bless { log => PostgreSQL::Test::Utils::tempdir() . '/log' }, $class;

	append_to_file($self->{log}, '');
	$self->{pid} = fork // croak "could not fork: $!";
	if ($self->{pid} == 0)
	{
		setpgrp;
		local %ENV = (%ENV, %{ $options{environment} // {} });
		local $SIG{PIPE} = 'DEFAULT';
		open STDERR, '>>', $self->{log} or POSIX::_exit(127);
		open STDOUT, '>>', $options{output} // $self->{log} or POSIX::_exit(127);
		exec @$command or POSIX::_exit(127);
	}
	setpgrp $self->{pid}, $self->{pid};
	$running{ $self->{pid} } = $$;
	return $self;
}

sub output
{
	my ($self) = @_;
	return slurp_file($self->{log});
}

sub signal
{
	my ($self, $signal) = @_;
	return kill $signal, -$self->{pid};
}

# Waits for it to end, after a signal if one is given; returns its wait status.
sub finish
{
	my ($self, $signal) = @_;

	$self->signal($signal) if $signal;
	waitpid $self->{pid}, 0;
	delete $running{ $self->{pid} };
	return $?;
}

END
{
	kill 'KILL', map { -$_ } grep { $running{$_} == $$ } keys %running;
}

1;
