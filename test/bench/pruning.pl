# Queries by an ID's time against the forms written by hand and against a real
# created_at column, and what the planner hooks cost queries that have no use for them.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(heading figure target median interleave paired_ratio bench_node);
use Idgen::TimeQueries qw(time_queries create_events explain_twice buffers estimate);
use JSON::PP;
use List::Util qw(max min);

my $node = bench_node('pruning', conf => "max_connections = 100\nmax_parallel_workers_per_gather = 0");

# Partitions of equal length that end now, under 250,000 evenly spread rows.
sub create_partitioned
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

# Interleaves named queries that each print a number, in one run of psql.
sub interleave_queries
{
	my ($rounds, $setup, %queries) = @_;
	my (@script, %steps);

	for my $name (keys %queries)
	{
		$steps{$name} = sub { push(@script, $queries{$name}) - 1 };
	}
	my $positions = interleave($rounds, %steps);
	my @results = $node->sql($setup . join ";\n", @script) =~ /^(?:Time: )?([\d.e-]+)/gm;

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
	my $times = interleave_queries(31, '', rewritten => $rewritten, by_hand => $by_hand);

	figure("$what: partitions scanned", scalar @scanned, '');
	target("$what: of those, not by hand", scalar(grep { !$scanned_by_hand{$_} } @scanned), '', '<= 0');
	target("$what: row estimate off by", abs($plan->{'Plan Rows'} - $plan_by_hand->{'Plan Rows'}), 'rows', '<= 0');
	figure("$what: time", median(@{ $times->{rewritten} }), 'us');
	return target("$what: time over hand-written", paired_ratio($times, qw(rewritten by_hand)), 'x', '<= 1.1');
}

sub compare_plans
{
	my ($query) = @_;
	my ($name, @forms) = @$query;
	my ($plan, $by_hand) = explain_twice($node, @forms);
	my $ratio = estimate($plan) / estimate($by_hand);

	figure("$name: buffers by hand", buffers($by_hand), '');
	target("$name: buffers", buffers($plan), '', '<= ' . int(1.1 * buffers($by_hand) + 2));
	return target("$name: row estimate off by", max($ratio, 1 / $ratio), 'x', '<= 2');
}

# The target is for the time that a client sees over a Unix socket.  A query that
# reads the column's whole table needs few rounds to tell.
sub compare_times
{
	my ($name, $by_key, $by_hand, $by_column) = @_;
	my $seconds = $node->sql("SELECT min(seconds_of(\$\$$by_column\$\$)) FROM generate_series(1, 2)");
	my $rounds = $seconds > 0.02 ? 3 : min(1001, int(0.2 / $seconds) + 10);
	my $setup = "PREPARE k AS $by_key; PREPARE c AS $by_column;\n\\o /dev/null\n\\timing on\n";
	my $ratio = sub {
		my $times = interleave_queries($rounds, $setup, measured => $_[0], baseline => $_[1]);
		return paired_ratio($times, qw(measured baseline));
	};

	target("$name: time over a column's", $ratio->($by_key, $by_column), 'x', '<= 1.1');
	target("$name: the same, prepared", $ratio->('EXECUTE k', 'EXECUTE c'), 'x', '<= 1.1');
	return figure("$name: time over by hand", $ratio->($by_key, $by_hand), 'x');
}

sub measure_queries
{
	my ($layout, %options) = @_;

	create_events($node, "${layout}_key", rows => 1_000_000, created_at => 'view', %options);
	create_events($node, "${layout}_column", rows => 1_000_000, created_at => 'column', %options);
	$node->sql('CHECKPOINT');

	my @by_column = time_queries("${layout}_column");
	heading("1,000,000 rows, $layout");
	for my $query (time_queries("${layout}_key"))
	{
		$query->[0] = "$layout, $query->[0]";
		compare_plans($query);
		compare_times(@$query, (shift @by_column)->[1]);
	}
	return;
}

# Both tables have their primary key and an index for each tenant's rows by time.
sub measure_saving
{
	my %tables = (key => 'plain_key_table', column => 'plain_column');
	my %megabytes = map { $_ => $node->sql("SELECT pg_total_relation_size('$tables{$_}')") / 2**20 } keys %tables;
	my $times = interleave_queries(
		21, '',
		map {
			$_ => "SELECT seconds_of('INSERT INTO $tables{$_} (tenant, user_id, amount)
				SELECT n % 50, n, n FROM generate_series(1, 20000) n')"
		} keys %tables);

	heading('Without a created_at column and its index');
	figure("size, by $_", $megabytes{$_}, 'MB') for sort keys %tables;
	figure('size saved', 100 * (1 - $megabytes{key} / $megabytes{column}), '%');
	return figure('insert time saved', 100 * (1 - paired_ratio($times, qw(key column))), '%');
}

# Processes differ by more than the hook costs, so one session plans both ways.
sub measure_bystander
{
	my ($what, $query) = @_;
	my $slowdown = $node->sql("SELECT planning_slowdown(\$\$$query\$\$, 20000)");

	return target("$what: planning time added", 100 * ($slowdown - 1), '%', '<= 1');
}

measure_queries('plain');
measure_saving();
measure_queries('daily', partitioned => 1);

create_partitioned('monthly', 14, 30);
create_partitioned('daily', 1000, 1);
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
