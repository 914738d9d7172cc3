# Small helpers for the TAP tests.
package Idgen::Util;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More ();
use Time::HiRes qw(clock_gettime usleep CLOCK_MONOTONIC);

our @EXPORT_OK = qw(wait_for seconds_now duplicates ascending doc_blocks passes_tap plant_mistake);

sub seconds_now { return clock_gettime(CLOCK_MONOTONIC); }

# Polls until the condition returns something true, and returns that.
sub wait_for
{
	my ($what, $condition) = @_;
	my $deadline = seconds_now() + $PostgreSQL::Test::Utils::timeout_default;

	while (seconds_now() < $deadline)
	{
		my $result = $condition->();
		return $result if $result;
		usleep(50_000);
	}
	croak "timed out waiting for $what";
}

sub duplicates
{
	my @ids = @_;
	my %seen;

	croak 'no IDs to compare' unless @ids;
	return scalar grep { $seen{$_}++ } @ids;
}

sub ascending
{
	my @ids = @_;

	croak 'too few IDs to compare' if @ids < 2;
	return !grep { $ids[$_] <= $ids[ $_ - 1 ] } 1 .. $#ids;
}

# The fenced blocks of one language in a Markdown page, in order.
sub doc_blocks
{
	my ($page, $language) = @_;
	my @blocks = slurp_file($page) =~ /^```\Q$language\E\n(.*?)^```$/gms;

	croak "$page has no $language block" unless @blocks;
	return @blocks;
}

# The source with one piece of it, however that is spaced, replaced.
sub plant_mistake
{
	my ($source, $correct, $wrong) = @_;
	my $pattern = join '\s*', map { quotemeta } split ' ', $correct;

	$source =~ s/$pattern/$wrong/ or croak "the source no longer has \"$correct\"";
	return $source;
}

# One test: a sanitized program completes its own TAP, and prints nothing else.
sub passes_tap
{
	my ($command, $name) = @_;
	my ($output, $errors) = run_command([ 'setarch', '-R', @$command ]);

	return Test::More::ok($output =~ /^1[.][.]\d+$/m && $output !~ /^not ok/m && $errors eq '', $name)
	  || Test::More::diag("$output\n$errors");
}

1;
