# A wall clock that a test can step, for processes started under libfaketime.
package Idgen::Clock;

use strict;
use warnings FATAL => 'all';

use Carp;
use PostgreSQL::Test::Utils;

sub new
{
	my ($class) = @_;
	my $self = bless { file => PostgreSQL::Test::Utils::tempdir() . '/clock' }, $class;

	$self->set('+0');
	return $self;
}

# Takes an offset ('-5', '+365d') or a frozen UTC time ('2089-09-06 15:47:35.5').
sub set
{
	my ($self, $time) = @_;

	append_to_file("$self->{file}.new", "$time\n");
	rename "$self->{file}.new", $self->{file} or croak "could not set the clock: $!";
	return;
}

sub environment
{
	my ($self) = @_;
	my ($library) = glob '/usr/lib/*/faketime/libfaketimeMT.so.1';

	croak 'libfaketime is not installed' unless $library;
	return (
		LD_PRELOAD => $library,
		TZ => 'UTC',
		FAKETIME_TIMESTAMP_FILE => $self->{file},
		FAKETIME_NO_CACHE => 1,
		FAKETIME_DISABLE_SHM => 1,
		FAKETIME_DONT_FAKE_MONOTONIC => 1);
}

1;
