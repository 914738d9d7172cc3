# An application at work: pgbench in the background, until it is stopped.
package Idgen::Traffic;

use strict;
use warnings FATAL => 'all';

use Idgen::Process;
use Idgen::Util qw(wait_for);
use List::Util qw(max);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);

# Each script is one transaction, of which a client picks one at random.  Options:
#   clients   8 by default
#   rate      transactions a second; full speed by default
#   database
#   flags     more arguments of pgbench
sub start
{
	my ($class, $node, $scripts, %options) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my $clients = $options{clients} // 8;
	my $self = bless { node => $node, directory => $directory }, $class;

	append_to_file("$directory/script$_", "$scripts->[$_]\n") for 0 .. $#$scripts;
	$self->{process} = Idgen::Process->start(
		[
			qw(pgbench --no-vacuum --time=86400 --verbose-errors --log), "--log-prefix=$directory/log", "--client=$clients",
			$options{rate} ? "--rate=$options{rate}" : (), (map { "--file=$directory/script$_" } 0 .. $#$scripts),
			@{ $options{flags} // [] }, $node->connstr($options{database} // 'postgres')
		],
		environment => { PGAPPNAME => 'pgbench' });
	wait_for('traffic',
		sub { $node->sql(q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'}) >= $clients || $self->errors });
	return $self;
}

sub errors
{
	my ($self) = @_;
	return $self->{process}->output =~ /^(.*(?:ERROR|aborted).*)$/mg;
}

# Ends it as its timer would, so that its log is whole; returns its errors.
sub stop
{
	my ($self) = @_;

	$self->{process}->finish('ALRM');
	return $self->errors;
}

# How long each transaction took, in milliseconds; with a rate, from when it was due.
sub durations
{
	my ($self) = @_;
	return map { $_ / 1000 } map { slurp_file($_) =~ /^\d+ \d+ (\d+) /mg } glob "$self->{directory}/log*";
}

sub longest
{
	my ($self) = @_;
	return max($self->durations);
}

1;
