# Random sorts by the time give the same rows, in the same order, with the rewrite
# as without it.  A query outputs only what its ORDER BY determines.
use strict;
use warnings FATAL => 'all';

use Idgen::Differential qw(pick random_value);
use Test::More;

# Each has the columns id, n and created_at.
my @sources = (
	(map { "(SELECT *, idgen_timestamp(id) AS created_at FROM $_) s" } qw(plain plain parted keyed checked remote)),
	'stored', 'timed',
	'(SELECT *, idgen_timestamp(id) AS created_at FROM (TABLE plain UNION ALL TABLE checked) u) s',
	'(TABLE timed UNION ALL SELECT n, created_at, id FROM stored) s',
	'numbers JOIN (SELECT *, idgen_timestamp(id) AS created_at FROM parted) s USING (n)',
	'numbers LEFT JOIN timed USING (n)',
	'numbers FULL JOIN stored USING (n)');

sub random_direction { return pick('', ' DESC', '', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST'); }

sub random_from
{
	my ($case) = @_;
	my $time = pick('2019-12-31 23:59:59.998', '2024-07-01 00:00:00.001', 'infinity');
	my $limit = random_value($case, "timestamptz '$time'", 'timestamptz');
	my $condition = pick(
		'true', 'true', 'true', 'n % 3 = 1', 'id = 0', "created_at = $limit", "created_at >= $limit",
		"(created_at, id) < ($limit, idgen_bound($limit))", "created_at::date <= $limit");

	return 'FROM ' . pick(@sources) . " WHERE $condition";
}

# Returns the expressions, and the ORDER BY clause on them.
sub random_order
{
	my $direction = random_direction();
	my @keys = (
		rand() < 0.2 ? [ 'n % 3', random_direction() ] : (),
		[ 'created_at', $direction ],
		@{ pick([], [], [ [ 'id', $direction ] ], [ [ 'id', random_direction() ] ], [ [ 'n % 5', random_direction() ] ]) });

	return (join(', ', map { $_->[0] } @keys), 'ORDER BY ' . join ', ', map { "@$_" } @keys);
}

sub random_query
{
	my ($case) = @_;
	my $from = random_from($case);
	my ($keys, $order) = random_order();
	my $count = random_value($case, pick(1, 2, 7, 30), 'int');
	my $limit = pick('', "LIMIT $count", "LIMIT $count", "LIMIT $count OFFSET 3");
	my $direction = random_direction();
	my $times = "SELECT created_at $from ORDER BY created_at $direction $limit";
	my %queries = (
		sort => "SELECT ($keys)::text $from $order $limit",
		ties => "SELECT array_agg(n ORDER BY n) FROM (SELECT n $from $order FETCH FIRST ($count) ROWS WITH TIES) t",
		extremes => 'SELECT ' . pick('min(created_at), max(created_at)', 'max(created_at), min(id)') . " $from",
		again => "SELECT created_at FROM (SELECT $keys $from $order $limit) t ORDER BY created_at $direction",
		grouped => "SELECT created_at, count(*) FROM (SELECT $keys $from $order $limit) t GROUP BY 1 ORDER BY 1",
		lateral => "SELECT k, t::text FROM generate_series(0, 2) k, LATERAL (SELECT $keys $from AND n % 3 = k $order $limit) t",
		distinct_on => "SELECT DISTINCT ON (n % 4) n % 4, created_at $from ORDER BY n % 4, created_at $direction",
		distinct_time => "SELECT DISTINCT ON (created_at) created_at, id $from ORDER BY created_at, id $limit",
		distinct => "SELECT DISTINCT created_at $from ORDER BY created_at $direction $limit",
		ranks => "SELECT created_at, rank() OVER (ORDER BY created_at) $from ORDER BY created_at $direction $limit",
		as_array => "SELECT ARRAY($times)",
		in_list => "SELECT count(*) FROM stored WHERE n = 1 OR created_at IN ($times)",
		joined => "WITH t AS " . pick('', 'MATERIALIZED') . " ($times) SELECT count(*) FROM t JOIN ($times) u USING (created_at)",
		set_operation => "($times) " . pick('UNION', 'INTERSECT ALL', 'UNION ALL') . " ($times) ORDER BY 1",
		top_union => "SELECT created_at, id $from UNION ALL SELECT created_at, id FROM stored ORDER BY 1 $direction, 2 $limit");

	$case->{kind} = pick(qw(sort sort sort sort ties ties), sort keys %queries);
	return $queries{ $case->{kind} };
}

sub random_case
{
	my %case = (parallel => 0.1);

	$case{query} = random_query(\%case);
	return \%case;
}

my $node = Idgen::Differential->create('order');

# Five IDs to a millisecond, stored in no order, with n unrelated to them.
$node->sql(<<'SQL');
CREATE TABLE plain (id bigint UNIQUE, n serial);
INSERT INTO plain (id)
SELECT id FROM (
    SELECT idgen_bound(edge + ms * interval '1 ms') + nudge
    FROM unnest('{2020-01-01, 2024-07-01}'::timestamptz[]) edge, generate_series(-15, 15) ms,
         unnest(ARRAY[0, 1, 128, 700, idgen_span('1 ms') - 1]) nudge
    UNION ALL VALUES (NULL), (NULL), (-9223372036854775808), (9223372036854775807)) ids (id)
ORDER BY hashint8(id);
SQL
$node->derive_tables('2024-07-01');

# Both have a projection below the one that declares the order, which assertions check.
$node->sql('CREATE VIEW dated AS SELECT *, idgen_timestamp(id) AS created_at FROM plain WHERE id >= 0');
is($node->sql('SELECT count(*) FROM (SELECT * FROM dated ORDER BY created_at FETCH FIRST 3 ROWS WITH TIES) t'),
	5, 'WITH TIES returns the whole millisecond');
is($node->sql('SELECT ARRAY(SELECT id FROM dated ORDER BY created_at) = ARRAY(SELECT id FROM dated ORDER BY id)'),
	't', 'a subquery is sorted by its IDs');

$node->run_cases(2500, \&random_case);

$node->share_over(1 / 50, "kind = '$_' AND plan_changed AND query ~ 'WHERE true'", "many plans change: $_")
  for qw(sort ties);
$node->share_over(1 / 200, "kind = '$_' AND plan_changed AND query ~ 'WHERE true'", "some plans change: $_")
  for qw(extremes lateral distinct_on);
$node->share_over(1 / 50, q{plan ~ 'Presorted Key[^\n]*(idgen_timestamp|created_at)'}, 'many sort ties afterwards');
$node->share_over(1 / 200, q{plan ~ 'Gather Merge'}, 'some are parallel');
$node->share_over(3 / 4, 'has_rows', 'most find rows');

done_testing();
