# Random conditions find the same rows with the rewrite as without it.
# IDGEN_SEED picks another set of them.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Test::More;

my $seed = $ENV{IDGEN_SEED} // 1;
my $count = 4000;

my @zones = qw(UTC America/New_York Europe/Berlin America/Santiago Pacific/Kiritimati);

# The rows cluster round these, as read in each of the zones.
my @edges = (
	'1950-04-26 08:12:24.448',    # the lowest bigint
	'2019-12-31 23:59:59.999', '2020-01-01 00:00:00.000',    # the epoch
	'2024-03-10 02:30:00.000', '2024-11-03 01:30:00.000',    # New York skips one, repeats the other
	'2024-03-31 02:00:00.000',    # Berlin skips this
	'2024-09-08 00:00:00.000',    # Santiago skips this midnight
	'2024-07-01 00:00:00.000',    # a partition's bound
	'2089-09-06 15:47:35.551');    # the highest bigint
my @beside_edges = (
	'1950-04-26 08:12:24.447', '2020-01-01 00:00:00.001',
	'2024-06-30 23:59:59.999', '2089-09-06 15:47:35.552');
my @far = ('1900-01-01', '2100-01-01', 'infinity', '-infinity');
my %extremes = (
	timestamptz => [ '4714-11-24 00:00:00+00 BC', '294276-12-31 23:59:59.999999+00' ],
	timestamp => [ '4714-11-24 00:00:00 BC', '294276-12-31 23:59:59.999999' ],
	date => [ '4714-11-24 BC', '294277-01-01', '5874897-12-31' ]);

# "replaces" is false where the comparison may stay.
my @sources = (
	{ from => 'plain', replaces => 1 },
	{ from => 'parted', replaces => 1 },
	{ from => '(TABLE plain UNION ALL SELECT id::bigint, n FROM parted) u', replaces => 1 },
	{ from => 'timed', time => 'created_at', replaces => 1 },
	{ from => 'numbers LEFT JOIN plain USING (n)', replaces => 1 },
	{ from => 'numbers LEFT JOIN (SELECT n, idgen_timestamp(id) AS t FROM plain) p USING (n)', time => 't' },
	{ from => 'keyed' },
	{ from => '(TABLE keyed UNION ALL TABLE plain) u' },
	{ from => 'plain, (SELECT %s OFFSET 0) other (other_time)', joined => 1 });

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub random_literal
{
	my ($type) = @_;
	my $dice = rand;

	return "NULL::$type" if $dice < 0.03;
	return "$type '" . pick(@far, @{ $extremes{$type} }) . "'" if $dice < 0.2;

	my $text = pick(@edges, @beside_edges) . pick('', '', '001', '500', '999');
	$text .= '+00' if $type eq 'timestamptz' && rand() < 0.7;
	return "$type '$text'";
}

# A constant, a subquery, a parameter, or a column of another table.
sub random_limit
{
	my ($case) = @_;
	my $type = pick(qw(timestamptz timestamptz timestamp date));
	my $literal = random_literal($type);
	my $form = pick(qw(constant subquery parameter));

	return 'other_time' if $case->{joined} && rand() < 0.7;
	return $literal if $form eq 'constant';
	return "(SELECT $literal)" if $form eq 'subquery';
	push @{ $case->{arguments} }, $literal;
	return '$' . @{ $case->{arguments} } . "::$type";
}

# Clears $case->{replaces} on making something that the rewrite must leave.
sub random_comparison
{
	my ($case, $negated) = @_;
	my $time = $case->{time} // 'idgen_timestamp(id)';
	my $operator = pick(qw(< <= = >= > BETWEEN));
	my $limit = random_limit($case);

	$case->{replaces} = 0 if $operator eq '=' && $negated;
	return "$time BETWEEN $limit AND " . random_limit($case) if $operator eq 'BETWEEN';
	return pick("$time $operator $limit", "$limit $operator $time");
}

sub random_condition
{
	my ($case, $depth, $negated) = @_;
	my $dice = rand;

	return random_comparison($case, $negated) if $depth == 0 || $dice < 0.4;
	return 'NOT (' . random_condition($case, $depth - 1, !$negated) . ')' if $dice < 0.55;

	my $inner = random_condition($case, $depth - 1, $negated);
	if ($dice < 0.6)
	{
		$case->{replaces} = 0;
		return "($inner) IS " . pick('NULL', 'FALSE', 'NOT TRUE');
	}
	my $other = rand() < 0.2 ? 'nullif(n % 3, 0) = 1' : random_condition($case, $depth - 1, $negated);
	return "($inner) " . pick(qw(AND OR)) . " ($other)";
}

# One line for COPY.
sub random_case
{
	my %case = (%{ pick(@sources) }, arguments => []);
	my $from = $case{from} =~ s/%s/random_literal(pick(sort keys %extremes))/er;
	my $condition = random_condition(\%case, 3, 0);
	my $arguments = join ', ', @{ $case{arguments} };

	return join "\t", pick(@zones), pick(qw(on off)), pick(qw(force_generic_plan force_custom_plan)),
	  "SELECT array_agg(n ORDER BY n) FROM $from WHERE $condition",
	  $arguments && "($arguments)", $case{replaces} ? 't' : 'f';
}

my $node = Idgen::Node->create('differential', conf => 'jit = off');
my $edge_list = join ',', @edges;
my $zone_list = join ',', @zones;

$node->sql(<<"SQL");
CREATE TABLE plain (id bigint UNIQUE, n serial);
INSERT INTO plain (id)
SELECT DISTINCT id::bigint
FROM unnest('{$edge_list}'::timestamp[]) edge, unnest('{$zone_list}'::text[]) zone,
     unnest(ARRAY[edge, edge::date]) local,
     unnest('{-4194305, -4194304, -1, 0, 1, 4194303, 4194304}'::numeric[]) nudge,
     LATERAL (SELECT idgen_bound(local AT TIME ZONE zone) + nudge) ids (id)
WHERE id BETWEEN -9223372036854775808 AND 9223372036854775807
ORDER BY 1;
INSERT INTO plain (id) VALUES (NULL);
SQL
$node->sql(<<'SQL');
CREATE TABLE numbers AS SELECT generate_series(0, max(n) + 1) AS n FROM plain;

CREATE DOMAIN key AS bigint;
CREATE TABLE parted (id key UNIQUE, n int) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('parted', '6 months', '2024-01-01', '2025-01-01');
CREATE TABLE parted_negative PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (0);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE plain;

CREATE TABLE keyed (id bigint, n int) PARTITION BY RANGE (idgen_timestamp(id));
CREATE TABLE keyed_early PARTITION OF keyed FOR VALUES FROM (MINVALUE) TO ('2024-07-01');
CREATE TABLE keyed_rest PARTITION OF keyed DEFAULT;
CREATE INDEX ON keyed (id);
INSERT INTO keyed TABLE plain;

CREATE VIEW timed AS
SELECT n, idgen_timestamp(id) AS created_at, id FROM plain
UNION ALL SELECT n, idgen_timestamp(id), id::bigint FROM parted;
ANALYZE plain, numbers, parted, keyed;

CREATE TABLE cases (zone text, seqscan text, plan_mode text, query text, arguments text, replaces boolean);

CREATE FUNCTION run(c cases, pruning text, OUT found_rows int[], OUT plan text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('timezone', c.zone, true), set_config('enable_seqscan', c.seqscan, true),
            set_config('plan_cache_mode', c.plan_mode, true), set_config('idgen.enable_pruning', pruning, true);
    EXECUTE 'PREPARE query AS ' || c.query;
    EXECUTE 'EXECUTE query' || c.arguments INTO found_rows;
    EXECUTE 'EXPLAIN (COSTS OFF, FORMAT JSON) EXECUTE query' || c.arguments INTO plan;
    DEALLOCATE query;
END
$$;
SQL

note "seed $seed";
srand $seed;
$node->sql(join "\n", 'COPY cases FROM STDIN;', (map { random_case() } 1 .. $count), "\\.\n");
$node->sql(<<'SQL');
CREATE TABLE outcomes AS
SELECT c.*, rewritten.found_rows IS NOT DISTINCT FROM original.found_rows AS same_rows,
       original.found_rows IS NOT NULL AS has_rows, rewritten.plan <> original.plan AS plan_changed,
       rewritten.plan LIKE '%idgen_timestamp%' AS still_decodes
FROM cases c, run(c, 'on') rewritten, run(c, 'off') original
SQL

sub cases_where
{
	my ($condition) = @_;
	return $node->sql("SELECT count(*) FROM outcomes WHERE $condition");
}

sub none_where
{
	my ($condition, $name) = @_;

	return is(cases_where($condition), 0, $name)
	  || diag $node->sql("SELECT * FROM outcomes WHERE $condition ORDER BY length(query) LIMIT 3");
}

is(cases_where('true'), $count, 'every case ran');
none_where('NOT same_rows', 'the rows are always the same');
none_where('replaces AND still_decodes', 'every comparison that can be replaced is');
cmp_ok(cases_where('replaces AND plan_changed'), '>', $count / 3, 'many cases are replaced');
cmp_ok(cases_where('still_decodes AND plan_changed'), '>', $count / 5, 'many keep a comparison beside a bound');
cmp_ok(cases_where('has_rows'), '>', $count / 2, 'most find rows');
cmp_ok(cases_where('NOT has_rows'), '>', $count / 10, 'many find none');

done_testing();
