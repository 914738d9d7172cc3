#!/usr/bin/env perl
# Runs TAP programs, several at a time, and closes with one tally.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use TAP::Harness;

my $harness = TAP::Harness->new(
	{
		# A test waits for two thirds of its time, so six keep two cores busy.
		jobs => $ENV{TEST_JOBS} || 6,
		timer => 1,
		failures => 1,
		exec => sub {
			my (undef, $test) = @_;
			return [ $^X, $test ] if $test =~ /[.]pl$/;

			# The sanitizers' shadow memory clashes with full address randomization.
			return [ 'setarch', '-R', $test ];
		},
	});
my $results = $harness->runtests(@ARGV);

# PostgreSQL's test modules send the reason why a script died to its log alone.
for my $test (grep { !($results->parsers($_))[0]->is_good_plan } $results->descriptions)
{
	my $log = 'tmp_check/log/regress_log_' . basename($test, '.pl');

	system qw(tail --verbose --lines=25), $log if -e $log;
}

# A program that dies, skips or tests nothing has failed too.
my $broken = grep {
	!$_->failed && ($_->has_problems || $_->skipped || !$_->tests_run)
} $results->parsers;
my $failed = $results->failed + $broken;

printf "%d passed, %d failed\n", scalar $results->passed, $failed;
exit($failed || !$results->passed ? 1 : 0);
