# The ordinary queries by time, each beside the form that one would write by hand
# on the IDs, and tables to run them on.
package Idgen::TimeQueries;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use JSON::PP;

our @EXPORT_OK = qw(time_queries create_events explain_twice buffers estimate scanned);

# Stable, like now(), but no plan depends on the hour at which the tests run.
my $now = q{(current_date + interval '12 hours')::timestamptz};
my $noon = q{(current_date - 20 + interval '12 hours')::timestamptz};
my $today = 'id >= idgen_bound(current_date) AND id < idgen_bound(current_date + 1)';
my $hour = "id >= idgen_bound($noon) AND id < idgen_bound($noon + interval '1 hour')";

# [ name, query by time, query by hand ] on a table or view.
sub time_queries
{
	my ($events) = @_;
	my $sorted = sub {
		my ($name, $query) = @_;
		return [ $name, map { sprintf $query, $_ } qw(created_at id) ];
	};
	my $filtered = sub {
		my ($name, $output, @conditions) = @_;
		return [ $name, map { "SELECT $output FROM $events WHERE $_" } @conditions ];
	};

	return (
		$sorted->('newest 20', "SELECT * FROM $events ORDER BY %s DESC LIMIT 20"),
		$sorted->('oldest 20', "SELECT * FROM $events ORDER BY %s, id LIMIT 20"),
		$sorted->('newest 20 of a tenant', "SELECT * FROM $events WHERE tenant = 7 ORDER BY %s DESC LIMIT 20"),
		$sorted->(
			'newest 20 with their users',
			"SELECT e.*, name FROM $events e JOIN users u ON u.id = user_id ORDER BY e.%s DESC LIMIT 20"),
		$sorted->(
			'newest of each tenant',
			"SELECT e.* FROM generate_series(0, 49) t, LATERAL (SELECT * FROM $events WHERE tenant = t ORDER BY %s DESC LIMIT 1) e"),
		[   'min and max',
			"SELECT min(created_at), max(created_at) FROM $events",
			"SELECT idgen_timestamp(min(id)), idgen_timestamp(max(id)) FROM $events" ],
		$filtered->(
			'keyset page', '*',
			"(created_at, id) < ($noon, idgen_bound($noon)) ORDER BY created_at DESC, id DESC LIMIT 20",
			"id < idgen_bound($noon) ORDER BY id DESC LIMIT 20"),
		$filtered->(
			'first 20 from a time', '*',
			"created_at >= $noon ORDER BY created_at LIMIT 20",
			"id >= idgen_bound($noon) ORDER BY id LIMIT 20"),
		$filtered->('since today', 'count(*)', 'created_at >= current_date', 'id >= idgen_bound(current_date)'),
		$filtered->('count by ::date', 'count(*)', 'created_at::date = current_date', $today),
		$filtered->('count by date_trunc', 'count(*)', q{date_trunc('day', created_at) = date_trunc('day', now())}, $today),
		$filtered->('date_bin', 'sum(amount)', "date_bin('1 hour', created_at, '2001-01-01') = $noon", $hour),
		$filtered->(
			'AT TIME ZONE', 'sum(amount)',
			q{(created_at AT TIME ZONE 'Asia/Tokyo')::date = current_date},
			$today =~ s/[(](current_date[^)]*)/(($1)::timestamp AT TIME ZONE 'Asia\/Tokyo'/gr),
		$filtered->(
			'plus an interval', 'sum(amount)',
			"created_at + interval '1 day' >= $now",
			"id >= idgen_bound($now - interval '1 day')"),
		$filtered->(
			'age', 'sum(amount)',
			"$now - created_at > '1 day' AND $now - created_at <= '2 days'",
			"id >= idgen_bound($now - interval '2 days') AND id < idgen_bound($now - interval '1 day')"),
		$filtered->('range', 'sum(amount)', "created_at <@ tstzrange($noon, $noon + interval '1 hour')", $hour));
}

# Makes the relation $name, with rows spread over 100 days up to the end of tomorrow.
# Options:
#   rows         how many
#   partitioned  by day
#   created_at   'view' (of NAME_table), 'generated', or 'column' with indexes on it
sub create_events
{
	my ($node, $name, %options) = @_;
	my $kind = $options{created_at};
	my $table = $kind eq 'view' ? "${name}_table" : $name;
	my $key = $kind eq 'column' ? 'created_at' : 'id';
	my %definitions = (
		view => '',
		generated => ', created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED',
		column => ', created_at timestamptz NOT NULL DEFAULT now()');
	my $primary_key = $options{partitioned} && $kind eq 'column' ? 'id, created_at' : 'id';
	my $bound = $kind eq 'column' ? '%L' : 'idgen_bound(%L)';
	my @statements = (
		"CREATE TABLE $table (id bigint DEFAULT idgen_next(), tenant int, user_id int, amount int $definitions{$kind},
		 PRIMARY KEY ($primary_key))" . ($options{partitioned} ? " PARTITION BY RANGE ($key);" : ';'),
		"CREATE INDEX ON $table (tenant, $key);");

	push @statements, "CREATE INDEX ON $table (created_at);" if $kind eq 'column';
	push @statements, "CREATE VIEW $name AS SELECT *, idgen_timestamp(id) AS created_at FROM $table;" if $kind eq 'view';
	push @statements, <<"SQL" if $options{partitioned};
SELECT format('CREATE TABLE ${table}_%s PARTITION OF $table FOR VALUES FROM ($bound) TO ($bound)', n, day, day + 1)
FROM generate_series(0, 99) n, LATERAL (SELECT :'today'::date - 98 + n) d (day) \\gexec
SQL
	my $time = $kind eq 'column' ? ', time' : '';

	return $node->sql(join "\n", 'SELECT current_date AS today \gset', @statements, <<"SQL");
INSERT INTO $table
SELECT idgen_make(time, 1, 0), n % 50, abs(hashint4(n)) % 10000, n % 1000 $time
FROM generate_series(0, $options{rows} - 1) n,
     LATERAL (SELECT (:'today'::date - 98)::timestamptz + n * (interval '2400 hours' / $options{rows})) t (time);
VACUUM ANALYZE $table;
SET client_min_messages = warning;
CREATE TABLE IF NOT EXISTS users AS SELECT id, md5(id::text) AS name FROM generate_series(0, 9999) id;
CREATE UNIQUE INDEX IF NOT EXISTS users_id ON users (id);
VACUUM ANALYZE users;
SQL
}

# The plans of the queries' second runs, with warm caches and all at the same now().
sub explain_twice
{
	my ($node, @queries) = @_;
	my $output = $node->sql(
		join ";\n", 'BEGIN', map { ("EXPLAIN (ANALYZE, VERBOSE, BUFFERS, TIMING OFF, FORMAT JSON) $_") x 2 } @queries);
	my @explained = $output =~ /^(\[$ .*? ^\])$/gmsx;

	return map { decode_json($explained[ 2 * $_ + 1 ])->[0]{Plan} } 0 .. $#queries;
}

sub buffers
{
	my ($plan) = @_;
	return $plan->{'Shared Hit Blocks'} + $plan->{'Shared Read Blocks'};
}

# The rows expected before any limit or aggregate.
sub estimate
{
	my ($plan) = @_;
	return $plan->{'Node Type'} =~ /^(Limit|Aggregate)$/ ? estimate($plan->{Plans}[-1]) : $plan->{'Plan Rows'};
}

# The nodes that read a table, or how many there are.
sub scanned
{
	my ($plan) = @_;
	my $is_scan = $plan->{'Node Type'} ne 'Custom Scan' && $plan->{'Relation Name'} && $plan->{'Actual Loops'};
	my @scans = $is_scan ? $plan : map { scanned($_) } @{ $plan->{Plans} // [] };

	return @scans;
}

1;
