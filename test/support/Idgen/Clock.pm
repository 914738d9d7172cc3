# A wall clock that a test can step; see fake_clock.c.
package Idgen::Clock;

use strict;
use warnings FATAL => 'all';

use Carp;
use Cwd qw(abs_path);
use PostgreSQL::Test::Utils;
use Time::Local qw(timegm_modern);

sub new
{
	my ($class) = @_;
	my $self = bless { file => PostgreSQL::Test::Utils::tempdir() . '/clock' }, $class;

	append_to_file($self->{file}, pack 'q', 0);
	return $self;
}

# Takes an offset in seconds ('-5') or a frozen UTC time ('2089-09-06 15:47:35.5').
sub set
{
	my ($self, $time) = @_;
	my $value;

	if (my ($year, $month, $day, $hour, $minute, $whole, $fraction) =
		$time =~ /^(\d+)-(\d+)-(\d+) (\d+):(\d+):(\d+)[.]?(\d*)$/)
	{
		my $seconds = timegm_modern($whole, $minute, $hour, $day, $month - 1, $year);
		$value = 2 * ($seconds * 1_000_000 + substr "${fraction}000000", 0, 6) + 1;
	}
	else
	{
		$value = 2 * sprintf '%.0f', $time * 1_000_000;
	}

	open my $file, '+<', $self->{file} or croak "could not set the clock: $!";
	syswrite $file, pack 'q', $value;
	close $file;
	return;
}

# For the processes that are to follow this clock.
sub environment
{
	my ($self) = @_;

	croak 'build/fake_clock.so is missing' unless -e 'build/fake_clock.so';
	return (LD_PRELOAD => join(':', abs_path('build/fake_clock.so'), $ENV{LD_PRELOAD} // ()), IDGEN_FAKE_CLOCK => $self->{file});
}

1;
