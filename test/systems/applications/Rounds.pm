# A process that uses an application without pause.  After each round of writing and reading it
# prints "ok" and a key that the round made, or "failed" and the reason.
package Rounds;

use strict;
use warnings FATAL => 'all';

use Idgen::Util qw(wait_for);

sub start
{
	my ($class, $project, $command, %environment) = @_;
	return bless { process => $project->start($command, %environment) }, $class;
}

sub outcomes
{
	my ($self) = @_;
	my @outcomes = $self->{process}->output =~ /^((?:ok|failed) .*)\n/mg;

	return @outcomes;
}

# Waits for a round that begins after now, and returns its key.  Dies if it fails.
sub next_key
{
	my ($self) = @_;
	my $outcome = $self->next_outcome;

	return $outcome =~ /^ok (\d+)$/ ? $1 : die "a round $outcome";
}

sub next_outcome
{
	my ($self) = @_;
	my $begun = 1 + $self->outcomes;

	return eval { wait_for('a round', sub { ($self->outcomes)[$begun] }) } // die $@ . $self->{process}->output;
}

sub failures
{
	my ($self) = @_;
	return grep { /^failed/ } $self->outcomes;
}

sub stop
{
	my ($self) = @_;
	return $self->{process}->finish('KILL');
}

1;
