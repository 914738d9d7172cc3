# PostgreSQL's own regression suite passes with idgen preloaded and created.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $suite = dirname($ENV{PG_REGRESS});
my $output = 'results/regress_postgres';

# The suite expects the default settings, where a test server has smaller ones.
my $node = Idgen::Node->create('postgres', conf => "shared_buffers = 128MB\nmax_prepared_transactions = 10");

is($node->sql('SHOW debug_assertions'), 'on', 'the server has assertions');

mkdir 'results';
my ($report) = run_command(
	[
		$ENV{PG_REGRESS}, '--bindir=', "--inputdir=$suite", "--dlpath=$suite", "--outputdir=$output",
		"--schedule=$suite/parallel_schedule", '--load-extension=idgen', '--host=' . $node->host, '--port=' . $node->port
	]);
like($report, qr/All \d+ tests passed/, 'the suite passes') or diag slurp_file("$output/regression.diffs");
ok($node->safe_psql('regression', 'SELECT idgen_next()'), 'in a database that has idgen');

done_testing();
