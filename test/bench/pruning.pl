# A condition on idgen_timestamp(id) against a range of IDs written by hand, and
# what the planner hook costs queries that have no use for it.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(heading figure target median interleave paired_ratio bench_node);
use JSON::PP;

my $node = bench_node('pruning', conf => "max_connections = 100\nmax_parallel_workers_per_gather = 0");

# Partitions of equal length that end now, under 250,000 evenly spread rows.
sub create_events
{
	my ($table, $partitions, $days) = @_;

	return $node->sql(<<"SQL");
CREATE TABLE $table (id bigint PRIMARY KEY, amount int) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('$table', '$days days', now() - ($partitions - 1) * interval '$days days', now() + '1 ms');
INSERT INTO $table
SELECT idgen_make(start + (now() - start) * (n / 250000.0), 0, 0), n
FROM (SELECT min(from_time) FROM idgen_partitions('$table')) p (start), generate_series(1, 250000) n;
VACUUM ANALYZE $table;
SQL
}

sub tables_scanned
{
	my ($plan) = @_;
	return $plan->{'Relation Name'} // map { tables_scanned($_) } @{ $plan->{Plans} // [] };
}

# Interleaves named queries that each return a number, in one run of psql.
sub interleave_queries
{
	my ($rounds, %queries) = @_;
	my (@script, %steps);

	for my $name (keys %queries)
	{
		$steps{$name} = sub { push(@script, $queries{$name}) - 1 };
	}
	my $positions = interleave($rounds, %steps);
	my @results = split /\n/, $node->sql(join ";\n", @script);

	return { map { $_ => [ @results[ @{ $positions->{$_} } ] ] } keys %queries };
}

sub compare_with_hand_written
{
	my ($table, $what, $limit, $runs) = @_;
	my @froms = map { "FROM $table WHERE $_" } "idgen_timestamp(id) >= $limit", "id >= idgen_bound($limit)";

	# One transaction gives both plans the same now().
	my $explained = $node->sql(join ';', 'BEGIN', map { "EXPLAIN (FORMAT JSON) SELECT * $_" } @froms);
	my ($plan, $plan_by_hand) = map { $_->[0]{Plan} } JSON::PP->new->incr_parse($explained);
	my @scanned = tables_scanned($plan);
	my %scanned_by_hand = map { $_ => 1 } tables_scanned($plan_by_hand);

	my ($rewritten, $by_hand) = map { "SELECT 1e6 * seconds_of(\$\$SELECT sum(amount) $_\$\$, $runs)" } @froms;
	my $times = interleave_queries(61, rewritten => $rewritten, by_hand => $by_hand);

	figure("$what: partitions scanned", scalar @scanned, '');
	target("$what: of those, not by hand", scalar(grep { !$scanned_by_hand{$_} } @scanned), '', '<= 0');
	target("$what: row estimate off by", abs($plan->{'Plan Rows'} - $plan_by_hand->{'Plan Rows'}), 'rows', '<= 0');
	figure("$what: time", median(@{ $times->{rewritten} }), 'us');
	return target("$what: time over hand-written", paired_ratio($times, qw(rewritten by_hand)), 'x', '<= 1.1');
}

# Processes differ by more than the hook costs, so one session plans both ways.
sub measure_bystander
{
	my ($what, $query) = @_;
	my $slowdown = $node->sql("SELECT planning_slowdown(\$\$$query\$\$, 50000)");

	return target("$what: planning time added", 100 * ($slowdown - 1), '%', '<= 1');
}

create_events('monthly', 14, 30);
create_events('daily', 1000, 1);
my $week_ago = q{now() - interval '7 days'};
my $constant = q{'} . $node->sql("SELECT $week_ago") . q{'};

heading('The last 7 days, by idgen_timestamp(id) and by a range of IDs');
compare_with_hand_written('monthly', '14 partitions, now()', $week_ago, 10);
compare_with_hand_written('monthly', '14 partitions, constant', $constant, 20);
compare_with_hand_written('daily', '1,000 partitions, now()', $week_ago, 1);
compare_with_hand_written('daily', '1,000 partitions, constant', $constant, 40);

$node->sql('CREATE TABLE plain (id bigint PRIMARY KEY, amount int, created_at timestamptz)');
heading('Queries that do not use idgen');
measure_bystander('key lookup', 'SELECT * FROM plain WHERE id = 1');
measure_bystander(
	'four-table join',
	q{SELECT * FROM plain a JOIN plain b ON b.id = a.amount JOIN plain c ON c.id = b.amount
	  LEFT JOIN plain d ON d.id = c.amount WHERE a.created_at > now() AND (b.amount < 5 OR c.amount > 9)});
measure_bystander('UNION ALL', 'SELECT * FROM (TABLE plain UNION ALL TABLE plain) u WHERE created_at > now()');
