# A cached plan finds the same rows with the rewrite as without it, after the session
# changes a setting that decides what a zone's name means.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Test::More;

my $node = Idgen::Node->create('cached_plans');
my $local = q{timestamp '2024-01-15 12:00'};
my $instant = q{timestamptz '2024-01-15 12:00+00'};

# IST is Israel's time by default.
my @conditions = (
	"created_at AT TIME ZONE 'IST' >= $local",
	"created_at AT TIME ZONE 'ist' <@ tsrange($local, NULL)",
	"(created_at AT TIME ZONE 'IST')::date > date '2024-01-15'",
	"created_at AT TIME ZONE 'Asia/Tokyo' AT TIME ZONE 'IST' < $instant",
	"date_trunc('day', created_at, 'IST') > $instant");

# [ the first version in which it changes IST, the setting ]
my @changes = ([ 15, q{timezone_abbreviations = 'India'} ], [ 18, q{timezone = 'Asia/Kolkata'} ]);

# The rows of one plan, before the change and after it.
sub counts
{
	my ($condition, $change, $pruning) = @_;

	return [
		split /\n/, $node->sql(
			"SET idgen.enable_pruning = $pruning;
			 PREPARE counted AS SELECT count(*) FROM timed WHERE $condition;
			 EXECUTE counted; SET $change; EXECUTE counted") ];
}

sub plan_of
{
	my ($condition) = @_;
	return $node->sql("SET enable_seqscan = off; EXPLAIN SELECT FROM timed WHERE $condition");
}

$node->sql(<<'SQL');
CREATE TABLE events (id bigint PRIMARY KEY);
INSERT INTO events SELECT idgen_bound(t) FROM generate_series(timestamptz '2024-01-14', '2024-01-17', '1 hour') t;
CREATE VIEW timed AS SELECT id, idgen_timestamp(id) AS created_at FROM events;
SQL

for my $condition (@conditions)
{
	like(plan_of($condition), qr/Index Cond/, "$condition uses the key");
	for (@changes)
	{
		my ($first_version, $change) = @$_;
		my $expected = counts($condition, $change, 'off');

		is_deeply(counts($condition, $change, 'on'), $expected, "a cached plan finds the same rows with the rewrite as without it after $change");
		isnt($expected->[0], $expected->[1], "the rows before and after $change differ") if $node->pg_version >= $first_version;
	}
}

like(plan_of("created_at AT TIME ZONE 'Asia/Tokyo' >= $local"), qr/id >= '\d+'/, 'the bound for a full name is a constant');

$node->sql('ALTER FUNCTION idgen_internal.idgen_bound_ge SET SCHEMA public');
unlike(plan_of("created_at >= $instant"), qr/Index Cond/, 'a helper outside idgen_internal is not used');

done_testing();
