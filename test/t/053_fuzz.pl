# A short, seeded run of each libFuzzer target; "make fuzz" runs them for longer.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;

for my $target (qw(forms list query))
{
	my (undef, $report) =
	  run_command([ qw(setarch -R), "build/fuzz/$target", qw(-seed=1 -runs=100000 -max_len=1500 -dict=test/fuzz/words.dict) ]);

	ok($report =~ /^Done 100000 runs/m && $report !~ /ERROR/, $target) or diag $report;
}

done_testing();
