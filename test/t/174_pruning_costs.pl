# Each ordinary query by time gives the rows of its hand-written form, reads about
# as many buffers, and is estimated alike.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::TimeQueries qw(time_queries create_events explain_twice buffers estimate);
use Test::More;

my $node = Idgen::Node->create('costs', conf => "jit = off\nautovacuum = off\nmax_parallel_workers_per_gather = 0");
my %tables = (
	plain => { created_at => 'view' },
	partitioned => { created_at => 'view', partitioned => 1 },
	stored => { created_at => 'generated' },
	stored_partitioned => { created_at => 'generated', partitioned => 1 });

for my $table (sort keys %tables)
{
	create_events($node, $table, rows => 50_000, %{ $tables{$table} });

	my @queries = time_queries($table);
	my @plans = explain_twice($node, map { @$_[ 1, 2 ] } @queries);
	my @same_rows = split /\n/, $node->sql(
		join ";\n",
		map {
			"SELECT (SELECT array_agg(q::text) FROM ($_->[1]) q) = (SELECT array_agg(q::text) FROM ($_->[2]) q) IS TRUE"
		} @queries);

	for my $query (@queries)
	{
		my ($plan, $by_hand) = splice @plans, 0, 2;
		my $name = "$table, $query->[0]";
		my $ratio = estimate($plan) / estimate($by_hand);

		is(shift @same_rows, 't', "$name: the rows are those of the hand-written form");
		ok($ratio >= 0.5 && $ratio <= 2,
			"$name: the estimate is within a factor of 2 of the hand-written form's") or diag(estimate($plan), ' against ', estimate($by_hand));

		# A function of a stored column is checked in the table, not in the index alone.
		next if $table =~ /stored/ && $name =~ /count by/;
		cmp_ok(buffers($plan), '<=', 1.1 * buffers($by_hand) + 2, "$name: about as many buffers are read as for the hand-written form");
	}
}

my (undef, $newest) = @{ (time_queries('plain'))[0] };
my ($with) = explain_twice($node, $newest);
$node->sql('ALTER DATABASE postgres SET idgen.enable_pruning = off');
my ($without) = explain_twice($node, $newest);
cmp_ok(buffers($without), '>', 50 * buffers($with), 'without the rewrite, the newest rows cost the whole table');

done_testing();
