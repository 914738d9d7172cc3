# The pg_regress suite in test/sql/ and expected/, against both editions.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my @all_tests = map { basename($_, '.sql') } glob 'test/sql/test_*.sql';
my $needs_library = qr/^test_(?:pruning|library)/;

sub passes_regress
{
	my ($node, @tests) = @_;
	my $output = 'results/regress_' . $node->name;

	# PostgreSQL 15 looks for the expected output only beside the results or the input.
	mkdir $output;
	symlink '../../expected', "$output/expected";
	ok( run_log(
			[
				$ENV{PG_REGRESS}, '--bindir=', '--inputdir=test', "--outputdir=$output",
				'--host=' . $node->host, '--port=' . $node->port, @tests
			]),
		'pg_regress passes')
	  or diag slurp_file("$output/regression.diffs");
	ok(slurp_file("$output/results/$_.out") eq slurp_file("expected/$_.out"), $_) for @tests;
	return $node->stop;
}

mkdir 'results';
subtest 'the C edition' => sub { passes_regress(Idgen::Node->create('c'), @all_tests) };
subtest 'the portable edition' => sub {
	passes_regress(Idgen::Portable->create_empty('portable'), grep { !/$needs_library/ } @all_tests);
};

done_testing();
