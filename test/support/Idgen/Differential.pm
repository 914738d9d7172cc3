# A server that runs random queries with the planner's rewrite and without it, and
# compares their rows.  IDGEN_SEED picks another set of queries.
package Idgen::Differential;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Node';

use Exporter qw(import);
use Test::More ();

our @EXPORT_OK = qw(pick random_value);

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# An expression as it is, as a subquery, or as a parameter of the case's query.
sub random_value
{
	my ($case, $expression, $type) = @_;
	my $form = pick(qw(constant subquery parameter));

	return $expression if $form eq 'constant';
	return "(SELECT $expression)" if $form eq 'subquery';
	push @{ $case->{parameters} }, [ $expression, $type ];
	return '$' . @{ $case->{parameters} };
}

# Copies the rows of the caller's table plain (id, n) into tables of every kind.
# Those that have parts are divided at the given time.
sub derive_tables
{
	my ($self, $divide) = @_;
	my ($host, $port) = ($self->host, $self->port);

	return $self->sql(<<"SQL");
CREATE TABLE numbers AS SELECT generate_series(0, max(n) + 1) AS n FROM plain;

CREATE DOMAIN key AS bigint;
CREATE TABLE parted (id key UNIQUE, n int) PARTITION BY RANGE (id);
CREATE TABLE parted_negative PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (0);
CREATE TABLE parted_late PARTITION OF parted FOR VALUES FROM (idgen_bound('$divide')) TO (MAXVALUE);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE plain;

CREATE TABLE keyed (id bigint, n int) PARTITION BY RANGE (idgen_timestamp(id));
CREATE TABLE keyed_early PARTITION OF keyed FOR VALUES FROM (MINVALUE) TO ('$divide');
CREATE TABLE keyed_rest PARTITION OF keyed DEFAULT;
CREATE INDEX ON keyed (id);
INSERT INTO keyed TABLE plain;

CREATE TABLE checked (id bigint, n int);
CREATE TABLE checked_early (UNIQUE (id), CHECK (idgen_timestamp(id) < '$divide')) INHERITS (checked);
CREATE TABLE checked_late (UNIQUE (id), CHECK (idgen_timestamp(id) >= '$divide')) INHERITS (checked);
INSERT INTO checked_early SELECT * FROM plain WHERE id < idgen_bound('$divide') OR id IS NULL;
INSERT INTO checked_late SELECT * FROM plain WHERE id >= idgen_bound('$divide');

CREATE TABLE stored (id bigint UNIQUE, n int, created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED)
PARTITION BY RANGE (id);
CREATE TABLE stored_early PARTITION OF stored FOR VALUES FROM (MINVALUE) TO (idgen_bound('$divide'));
CREATE TABLE stored_rest PARTITION OF stored DEFAULT;
INSERT INTO stored TABLE plain;

CREATE EXTENSION postgres_fdw;
CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
CREATE FOREIGN TABLE remote (id bigint, n int) SERVER loopback OPTIONS (table_name 'plain');

CREATE VIEW timed AS
SELECT n, idgen_timestamp(id) AS created_at, id FROM plain
UNION ALL SELECT n, idgen_timestamp(id), id::bigint FROM parted;
ANALYZE plain, numbers, parted, keyed, checked, checked_early, checked_late, stored, remote;
SQL
}

sub copy_line
{
	my ($case) = @_;
	my @parameters = @{ $case->{parameters} // [] };
	my $arguments = join ', ', map { $_->[0] } @parameters;
	my $types = join ', ', map { $_->[1] } @parameters;

	return join "\t", $case->{kind}, $case->{zone} // 'UTC', pick(qw(on off)),
	  pick(qw(force_generic_plan force_custom_plan)), rand() < ($case->{parallel} // 0) ? 't' : 'f',
	  $case->{query}, $types && "($types)", $arguments && "($arguments)";
}

# Fills the table "outcomes", and tests that the rows and their order are the same.
# The function returns a case: its query, its kind, and perhaps a time zone and the
# chance that parallel plans cost nothing.
sub run_cases
{
	my ($self, $count, $random_case) = @_;
	my $seed = $ENV{IDGEN_SEED} // 1;

	Test::More::note("seed $seed");
	srand $seed;
	$self->sql(
		join "\n",
		'CREATE TABLE cases (kind text, zone text, seqscan text, plan_mode text, parallel boolean,',
		'                    query text, types text, arguments text);',
		'COPY cases FROM STDIN;',
		(map { copy_line($random_case->()) } 1 .. $count), "\\.\n");
	$self->sql(<<'SQL');
SET jit = off;
SET min_parallel_table_scan_size = 0;

CREATE FUNCTION run(c cases, pruning text, OUT found_rows text[], OUT plan text) LANGUAGE plpgsql AS $$
DECLARE
    found_row record;
BEGIN
    PERFORM set_config('timezone', c.zone, true), set_config('enable_seqscan', c.seqscan, true),
            set_config('plan_cache_mode', c.plan_mode, true), set_config('idgen.enable_pruning', pruning, true),
            set_config('parallel_setup_cost', CASE WHEN c.parallel THEN '0' ELSE '1000' END, true),
            set_config('parallel_tuple_cost', CASE WHEN c.parallel THEN '0' ELSE '0.1' END, true);
    EXECUTE format('PREPARE query %s AS %s', c.types, c.query);
    FOR found_row IN EXECUTE 'EXECUTE query' || c.arguments LOOP
        found_rows := found_rows || found_row::text;
    END LOOP;
    EXECUTE 'EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) EXECUTE query' || c.arguments INTO plan;
    plan := regexp_replace(plan, '"Output": [^\n]*', '', 'g');
    DEALLOCATE query;
END
$$;

CREATE TABLE outcomes AS
SELECT c.*, rewritten.found_rows IS NOT DISTINCT FROM original.found_rows AS same_rows,
       original.found_rows IS NOT NULL AS has_rows, rewritten.plan <> original.plan AS plan_changed, rewritten.plan
FROM cases c, run(c, 'on') rewritten, run(c, 'off') original
SQL
	Test::More::is($self->sql('SELECT count(*) FROM outcomes'), $count, 'every case ran');
	return $self->none_where('NOT same_rows', 'the rows are always the same');
}

sub none_where
{
	my ($self, $condition, $name) = @_;

	return Test::More::is($self->sql("SELECT count(*) FROM outcomes WHERE $condition"), 0, $name)
	  || Test::More::diag(
		$self->sql(
			"SELECT zone, seqscan, plan_mode, query, arguments FROM outcomes WHERE $condition ORDER BY length(query) LIMIT 3"));
}

# Guards against a test that passes because its cases are all alike.
sub share_over
{
	my ($self, $share, $condition, $name) = @_;

	return Test::More::cmp_ok($self->sql("SELECT avg(($condition)::int) FROM outcomes"), '>', $share, $name);
}

1;
