# A user's project: a directory away from the checkout, where commands are run.
package Idgen::Project;

use strict;
use warnings FATAL => 'all';

use Carp;
use File::Basename;
use File::Path qw(make_path);
use File::Temp ();
use Idgen::Process;
use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More ();

# Starts with a copy of what these directories hold.
sub new
{
	my ($class, @templates) = @_;
	my $self = bless { directory => File::Temp->newdir }, $class;

	system_or_bail('cp', '-r', "$_/.", $self->path) for @templates;
	return $self;
}

# Makes a subdirectory the place where commands run.
sub enter
{
	my ($self, $subdirectory) = @_;

	$self->{subdirectory} = "$subdirectory/";
	return $self;
}

sub path
{
	my ($self, $file) = @_;
	return "$self->{directory}/" . ($self->{subdirectory} // '') . ($file // '');
}

sub add
{
	my ($self, $file, $text) = @_;

	make_path(dirname($self->path($file)));
	append_to_file($self->path($file), $text);
	return $self;
}

# Runs shell commands there, and returns their output and errors.  Dies if one fails.
sub run
{
	my ($self, $commands) = @_;
	my $succeeded = IPC::Run::run(
		[ 'sh', '-ec', $commands ], '<', \undef, '>&', \my $output,
		init => sub { chdir $self->path or croak "could not enter the project: $!" },
		IPC::Run::timeout(5 * $PostgreSQL::Test::Utils::timeout_default));

	return $output if $succeeded;
	Test::More::diag($output);
	croak "failed: $commands";
}

# Starts a command there in the background, and returns its Idgen::Process.
sub start
{
	my ($self, $command, %environment) = @_;
	return Idgen::Process->start([ 'sh', '-c', 'cd "$0" && exec ' . $command, $self->path ], environment => \%environment);
}

1;
