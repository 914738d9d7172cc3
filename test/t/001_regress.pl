# The pg_regress suite in test/sql/ and expected/, against both editions and both kinds of ID.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use File::Path qw(make_path);
use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my @all_tests = map { basename($_, '.sql') } glob 'test/sql/test_*.sql';
my $needs_library = qr/^test_(?:pruning|library)/;

# A file's text, with this kind for the extension's name.
sub for_kind
{
	my ($kind, $file) = @_;
	return slurp_file($file) =~ s/(?:EXTENSION |extension |extname = ')\Kidgen\b/$kind/gr;
}

# A test that prints IDs has an output of its own for idgen53.
sub expected_output
{
	my ($kind, $test) = @_;
	my ($file) = grep { -e } "expected/$kind/$test.out", "expected/$test.out";

	return for_kind($kind, $file);
}

sub passes_regress
{
	my ($node, @tests) = @_;
	my $directory = 'results/regress_' . $node->name;

	make_path("$directory/sql", "$directory/expected");
	symlink '../../test', "$directory/test";    # for the files that a test loads
	for my $test (@tests)
	{
		append_to_file("$directory/sql/$test.sql", for_kind($node->kind, "test/sql/$test.sql"));
		append_to_file("$directory/expected/$test.out", expected_output($node->kind, $test));
	}

	# It runs in that directory, since PostgreSQL 15 has no option for where the expected output is.
	ok( run_log(
			[
				qw(env -C), $directory, $ENV{PG_REGRESS}, '--bindir=',
				'--host=' . $node->host, '--port=' . $node->port, @tests
			]),
		'pg_regress passes on server ' . $node->name)
	  or diag slurp_file("$directory/regression.diffs");
	ok(slurp_file("$directory/results/$_.out") eq expected_output($node->kind, $_),
		"$_ gives its expected output on server " . $node->name) for @tests;
	return $node->stop;
}

for my $kind (qw(idgen idgen53))
{
	my $suffix = $kind =~ s/idgen//r;

	subtest "$kind in the C edition" => sub { passes_regress(Idgen::Node->create("c$suffix", kind => $kind), @all_tests) };
	subtest "$kind in the portable edition" => sub {
		passes_regress(Idgen::Portable->create_empty("portable$suffix", kind => $kind), grep { !/$needs_library/ } @all_tests);
	};
}

done_testing();
