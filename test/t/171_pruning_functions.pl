# Random conditions on functions of the time find the same rows with the rewrite as
# without it, where those functions go backwards: at changes of the clocks and at
# the ends of months.
use strict;
use warnings FATAL => 'all';

use Idgen::Differential qw(pick random_value);
use Test::More;

# The rows and the limits cluster round these.
my @changes = (
	[ 'America/New_York', '2024-03-10 07:00+00' ],
	[ 'America/New_York', '2024-11-03 06:00+00' ],
	[ 'America/St_Johns', '2006-10-29 02:31+00' ],    # back from 00:01 into the day before
	[ 'America/Havana', '2024-11-03 05:00+00' ],    # midnight comes twice
	[ 'America/Santiago', '2024-09-08 04:00+00' ],    # midnight is skipped
	[ 'America/Santiago', '2024-04-07 03:00+00' ],    # back from midnight
	[ 'Australia/Lord_Howe', '2024-04-06 15:00+00' ],    # by half an hour
	[ 'Australia/Lord_Howe', '2024-10-05 15:30+00' ],
	[ 'Asia/Kathmandu', '1985-12-31 18:30+00' ],    # by a quarter, at the new year
	[ 'America/Caracas', '2016-05-01 07:00+00' ],    # by half an hour, from half past
	[ 'Pacific/Apia', '2011-12-30 10:00+00' ],    # a day is skipped
	[ 'Pacific/Kwajalein', '1969-09-30 13:00+00' ],    # back by 23 hours
	[ 'UTC', '2024-01-31 00:00+00' ],
	[ 'Asia/Tokyo', '2023-03-30 15:00+00' ]);
my @distances = ('0', '1 day', '364 days', '1 month');
my @intervals = (@distances, '90 minutes', '-1 day', '-1 month', '1 month 1 day -1 hour', '1 day 1 us', '2000 years');
my @units = qw(millisecond second minute hour hour day day day week month quarter year century);
my %range_types = (timestamptz => 'tstzrange', timestamp => 'tsrange', date => 'daterange');

# Returns a function of a value of the type, with %s for that value, and its own type.
sub random_function
{
	my ($case, $type) = @_;
	my $other_type = $type eq 'timestamp' ? 'timestamptz' : 'timestamp';
	my $zone = q{'} . pick(($case->{change}[0]) x 4, 'UTC', 'MSK', 'EST', '+03') . q{'};
	my $unit = q{'} . pick(@units) . q{'};
	my $interval = "interval '" . pick(@intervals) . q{'};
	my $stride = pick('15 minutes', '1 day', '7 days', '1500 us');
	my $origin = "$type '" . pick('2001-01-01', '2030-06-01 00:00:00.0004') . q{'};
	my @functions = (
		[ '(%s)::date', 'date' ],
		[ "(%s)::$other_type", $other_type ],
		[ "(%s AT TIME ZONE $zone)", $other_type ],
		[ "(%s AT TIME ZONE interval '5:45')", $other_type ],
		[ "date_trunc($unit, %s)", $type ],
		[ $type eq 'timestamptz' ? "date_trunc($unit, %s, $zone)" : "date_trunc($unit, %s)", $type ],
		[ "date_bin('$stride', %s, $origin)", $type ],
		[ "(%s + $interval)", $type ],
		[ "(%s - $interval)", $type ],
		[ "($interval + %s)", $type ],
		[ pick("($origin - %s)", "(%s - $origin)"), 'interval' ]);

	return @{ pick(@functions) };
}

# A value that the function takes near the change, or one beyond all of them.
sub random_limit
{
	my ($case, $function, $type) = @_;
	my $time = sprintf q{(timestamptz '%s' - interval '%s' + interval '%s')}, $case->{change}[1],
	  pick('0', '0', @distances),
	  pick('0', '-1 ms', '1 us', int(rand 60) * 5 - 150 . ' minutes', int(rand 100) - 50 . ' hours');
	my @extremes = $type eq 'interval' ? ('-170000000 years', '170000000 years')
	  : ('infinity', '-infinity', '4713-01-01 BC', '294276-01-01');

	return "NULL::$type" if rand() < 0.01;
	return "$type '" . pick(@extremes) . q{'} if rand() < 0.04;
	return sprintf $function, $time;
}

sub random_comparison
{
	my ($case, $time) = @_;
	my ($function, $type) = ('%s', 'timestamptz');

	for (1 .. pick(0, 1, 1, 1, 1, 1, 2, 2, 3))
	{
		(my $outer, $type) = random_function($case, $type);
		$function = $outer =~ s/%s/$function/r;
		last if $type eq 'date' || $type eq 'interval';
	}

	my $operand = sprintf $function, $time;
	my @limits = map { random_limit($case, $function, $type) } 1, 2;
	if ($type ne 'interval' && ($function eq '%s' || rand() < 0.15))
	{
		my $lower = rand() < 0.9 ? "least($limits[0], $limits[1])" : 'NULL';
		my $upper = rand() < 0.9 ? "greatest($limits[0], $limits[1])" : 'NULL';
		my $range = random_value($case, "$range_types{$type}($lower, $upper, '" . pick('[)', '[]', '(]', '()') . q{')},
			$range_types{$type});

		return pick("$operand <@ $range", "$range @> $operand");
	}

	$type = pick(sort keys %range_types) if $type ne 'interval' && rand() < 0.25;
	my $limit = random_value($case, "($limits[0])::$type", $type);
	my $operator = pick(qw(< <= = >= >));
	return pick("$operand $operator $limit", "$limit $operator $operand");
}

sub random_case
{
	my %case = (change => pick(@changes));
	my $from = pick(qw(plain plain plain plain parted stored));
	my $time = $from eq 'stored' ? 'created_at' : 'idgen_timestamp(id)';
	my $condition = random_comparison(\%case, $time);
	my $dice = rand;

	$condition = "NOT ($condition)" if $dice < 0.1;
	$condition = "($condition OR " . random_comparison(\%case, $time) . ')' if $dice > 0.9;
	$case{kind} = $dice < 0.1 ? 'negated' : 'bounded';
	$case{zone} = rand() < 0.9 ? $case{change}[0] : pick(@changes)->[0];
	$case{query} = "SELECT count(*), sum(n) FROM $from WHERE $condition HAVING count(*) > 0";
	return \%case;
}

my $node = Idgen::Differential->create('functions');
my $change_list = join ',', map { $_->[1] } @changes;
my $distance_list = join ',', @distances;

$node->sql(<<"SQL");
CREATE TABLE plain (id bigint UNIQUE, n serial);
INSERT INTO plain (id)
SELECT idgen_bound(change - distance + minutes * interval '15 minutes' - nudge)
FROM unnest('{$change_list}'::timestamptz[]) change, unnest('{$distance_list}'::interval[]) distance,
     generate_series(-8, 8) minutes, unnest('{0, 1 ms}'::interval[]) nudge
WHERE nudge = '0' OR minutes % 4 = 0
UNION
SELECT idgen_bound(change + hours * interval '1 hour')
FROM unnest('{$change_list}'::timestamptz[]) change, generate_series(-80, 80, 5) hours
UNION VALUES (NULL), (-9223372036854775808), (9223372036854775807)
ORDER BY 1;
SQL
$node->derive_tables('2024-07-01');
$node->run_cases(4000, \&random_case);

# The planner itself drops a condition that is always true or always false.
$node->none_where(q{kind = 'bounded' AND plan ~ 'Relation Name' AND plan ~ 'idgen_timestamp|created_at'
	  AND plan !~ 'id(\)::bigint)? [<>]= ' AND query !~ ' OR '},
	'every function yields a bound');
$node->share_over(1 / 2, 'has_rows', 'most cases find rows');
$node->share_over(1 / 50, 'NOT has_rows', 'some find none');

done_testing();
