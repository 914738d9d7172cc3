# The ordinary queries by time in the portable edition, with and without indexes on idgen_timestamp(id).
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(heading figure);
use Idgen::Portable;
use Idgen::TimeQueries qw(time_queries create_events explain_twice buffers);

my $node = Idgen::Portable->create('queries', conf => "jit = off\nshared_buffers = 1GB\nmax_parallel_workers_per_gather = 0");

for my $layout (qw(plain daily))
{
	create_events($node, $layout, rows => 1_000_000, created_at => 'view', partitioned => $layout eq 'daily');
	my @queries = time_queries($layout);
	my $measure = sub {
		my ($form) = @_;
		return [ map { buffers($_) } explain_twice($node, map { $_->[$form] } @queries) ];
	};
	my ($by_hand, $bare) = ($measure->(2), $measure->(1));

	$node->sql("CREATE INDEX ON ${layout}_table ($_ idgen_timestamp(id), id)") for '', 'tenant,';
	$node->sql("ANALYZE ${layout}_table");
	my $indexed = $measure->(1);

	heading("1,000,000 rows, $layout");
	figure("$layout, $queries[$_][0]", $indexed->[$_], 'buffers', "$bare->[$_] with no index, $by_hand->[$_] by hand") for 0 .. $#queries;
}
