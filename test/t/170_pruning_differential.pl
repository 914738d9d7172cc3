# Random comparisons of the time find the same rows with the rewrite as without it.
# IDGEN_SEED picks another set of them.
use strict;
use warnings FATAL => 'all';

use Idgen::Differential qw(pick random_value);
use Test::More;

my $count = 4000;
my $node = Idgen::Differential->create('differential');
my $ids_per_ms = $node->ids_per_ms;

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
	{ from => 'numbers LEFT JOIN (SELECT n, idgen_timestamp(id) AS t FROM plain) p USING (n)', time => 't', has_no_id => 1 },
	{ from => 'stored', time => 'created_at', replaces => 1 },
	{ from => 'numbers LEFT JOIN stored USING (n)', time => 'created_at', replaces => 1 },
	{ from => '(SELECT n, id, created_at FROM stored UNION ALL SELECT n, id, created_at FROM timed) u', time => 'created_at' },
	{ from => 'checked' },
	{ from => 'remote' },
	{ from => 'keyed' },
	{ from => '(TABLE keyed UNION ALL TABLE plain) u' },
	{ from => 'plain, (SELECT %s OFFSET 0) other (other_time)', joined => 1 });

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

sub random_limit
{
	my ($case) = @_;
	my $type = pick(qw(timestamptz timestamptz timestamp date));

	return 'other_time' if $case->{joined} && rand() < 0.7;
	return random_value($case, random_literal($type), $type);
}

# Keyset paging.  The ID of the limit lies in the limit's millisecond, or near it.
sub random_row_comparison
{
	my ($case, $time, $negated) = @_;
	my $literal = random_literal('timestamptz');
	my $near = "least(greatest(idgen_bound($literal)::numeric + " . pick(-1, 0, 0, 1, $ids_per_ms - 1, $ids_per_ms)
	  . ', -9223372036854775808), 9223372036854775807)::bigint';
	my $limit = pick(random_value($case, $literal, 'timestamptz'), random_limit($case));
	my $id = pick(random_value($case, pick($near, $near, $near, 'NULL::bigint'), 'bigint'), 1);
	my $shape = pick(qw(pair pair pair other longer));
	my @rows = ("($time, id)", "($limit, $id)");

	@rows = ("($time, n)", "($limit, 90)") if $shape eq 'other' || $case->{has_no_id};
	@rows = ("($time, id, n)", "($limit, $id, 90)") if $shape eq 'longer' && !$case->{has_no_id};
	$case->{replaces} = 0 if $negated || $shape ne 'pair';
	return join ' ' . pick(qw(< <= >= >)) . ' ', rand() < 0.5 ? @rows : reverse @rows;
}

# Clears $case->{replaces} on making something that the rewrite must leave.
sub random_comparison
{
	my ($case, $negated) = @_;
	my $time = $case->{time} // 'idgen_timestamp(id)';
	my $operator = pick(qw(< <= = >= > BETWEEN row));

	return random_row_comparison($case, $time, $negated) if $operator eq 'row';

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

sub random_case
{
	my %case = (%{ pick(@sources) }, zone => pick(@zones));
	my $from = $case{from} =~ s/%s/random_literal(pick(sort keys %extremes))/er;
	my $condition = random_condition(\%case, 3, 0);

	$case{query} = "SELECT array_agg(n ORDER BY n) FROM $from WHERE $condition HAVING count(*) > 0";
	$case{kind} = $case{replaces} ? 'replaced' : $from;
	return \%case;
}

my $edge_list = join ',', @edges;
my $zone_list = join ',', @zones;

$node->sql(<<"SQL");
CREATE TABLE plain (id bigint UNIQUE, n serial);
INSERT INTO plain (id)
SELECT DISTINCT id::bigint
FROM unnest('{$edge_list}'::timestamp[]) edge, unnest('{$zone_list}'::text[]) zone,
     unnest(ARRAY[edge, edge::date]) local,
     unnest(ARRAY[-$ids_per_ms - 1, -$ids_per_ms, -1, 0, 1, $ids_per_ms - 1, $ids_per_ms]::numeric[]) nudge,
     LATERAL (SELECT idgen_bound(local AT TIME ZONE zone) + nudge) ids (id)
WHERE id BETWEEN -9223372036854775808 AND 9223372036854775807
ORDER BY 1;
INSERT INTO plain (id) VALUES (NULL);
SQL
$node->derive_tables('2024-07-01');
$node->run_cases($count, \&random_case);

$node->none_where(q{kind = 'replaced' AND plan ~ 'idgen_timestamp|Filter[^\n]*created_at'},
	'every comparison that can be replaced is');
$node->share_over(1 / 3, q{kind = 'replaced' AND plan_changed}, 'many cases are replaced');
$node->share_over(1 / 5, q{plan ~ 'idgen_timestamp' AND plan_changed}, 'many keep a comparison beside a bound');
$node->share_over(1 / 50, q{kind = 'remote' AND plan ~ 'Remote SQL[^\n]*WHERE[^\n]*id [<>]= \$'},
	'many send a parameter to a foreign server');
$node->share_over(1 / 2, 'has_rows', 'most find rows');
$node->share_over(1 / 10, 'NOT has_rows', 'many find none');

done_testing();
