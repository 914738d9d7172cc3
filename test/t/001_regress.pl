# The pg_regress suite in sql/ and expected/.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('regress');
my $output = 'results/regress';
my @tests = map { basename($_, '.sql') } glob 'sql/test_*.sql';

mkdir 'results';
ok( run_log(
		[
			$ENV{PG_REGRESS}, '--bindir=', '--inputdir=.', "--outputdir=$output",
			'--host=' . $node->host, '--port=' . $node->port, @tests
		]),
	'pg_regress passes')
  or diag slurp_file("$output/regression.diffs");
ok(slurp_file("$output/results/$_.out") eq slurp_file("expected/$_.out"), $_) for @tests;

done_testing();
