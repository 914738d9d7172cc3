# The rewrite on tables that do something with the time themselves, and on foreign
# tables.  It never reads more than the query would without it.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::TimeQueries qw(explain_twice buffers estimate scanned);
use Idgen::Util qw(doc_blocks);
use List::Util qw(sum);
use Test::More;

my $node = Idgen::Node->create('schemas', conf => "jit = off\nautovacuum = off\nmax_parallel_workers_per_gather = 0");
my $version = $node->sql('SHOW server_version_num');

sub plan_of
{
	my ($query) = @_;
	return (explain_twice($node, $query))[0];
}

sub plan_without_rewrite
{
	my ($query) = @_;

	local $ENV{PGOPTIONS} = '-c idgen.enable_pruning=off';
	return plan_of($query);
}

sub tables_read
{
	my ($plan) = @_;
	return join ' ', sort map { $_->{'Relation Name'} } scanned($plan);
}

sub no_worse
{
	my ($query, $tables, $name) = @_;
	my ($on, $off) = (plan_of($query), plan_without_rewrite($query));

	is(tables_read($on), $tables, "$name: reads $tables");
	return cmp_ok(buffers($on), '<=', buffers($off), "$name: no more buffers than without the rewrite");
}

$node->sql(<<'SQL');
CREATE TABLE source AS
SELECT idgen_make(timestamptz '2024-01-01' + n * interval '1 minute', 1, 0) AS id, n % 50 AS tenant
FROM generate_series(0, 10 * 1440 - 1) n;
SQL

subtest 'the examples in the manual' => sub {
	my $output = join "\n", map { $node->sql($_) } grep { /orders/ && !/INDEX ON orders [(]idgen/ } doc_blocks('docs/queries.md', 'sql');

	is(scalar(() = $output =~ /[|]lamp[|]/g), 4, 'each example in the manual that lists rows finds the row');
};

subtest 'CHECK constraints on the time' => sub {
	my $day = q{idgen_timestamp(id) >= '2024-01-03' AND idgen_timestamp(id) < '2024-01-04'};

	$node->sql(<<'SQL');
CREATE TABLE parent (id bigint, tenant int);
CREATE TABLE second_parent (id bigint, tenant int);
CREATE TABLE grandparent (id bigint, tenant int);
ALTER TABLE second_parent INHERIT grandparent;
SELECT format('CREATE TABLE day_%s (CHECK (%s)) INHERITS (parent, second_parent)', n, condition),
       format('INSERT INTO day_%s SELECT * FROM source WHERE %s', n, condition)
FROM generate_series(1, 10) n,
     format('idgen_timestamp(id) >= %L AND idgen_timestamp(id) < %L', date '2023-12-31' + n, date '2024-01-01' + n) condition
\gexec
SELECT 'CREATE VIEW branches AS ' || string_agg('TABLE day_' || n, ' UNION ALL '),
       'CREATE VIEW timed_branches AS ' || string_agg('SELECT id, idgen_timestamp(id) AS created_at FROM day_' || n, ' UNION ALL ')
FROM generate_series(1, 10) n \gexec
ANALYZE;
SQL
	no_worse("SELECT * FROM parent WHERE $day", 'day_3 parent', 'inheritance');
	no_worse("SELECT * FROM grandparent WHERE $day", 'day_3 grandparent second_parent', 'through a second parent');
	no_worse("SELECT * FROM branches WHERE $day", 'day_3', 'UNION ALL');
	no_worse(q{SELECT * FROM timed_branches WHERE created_at >= '2024-01-10'}, 'day_10', 'UNION ALL that names the time');

	my $rows = estimate(plan_of(q{SELECT * FROM parent WHERE idgen_timestamp(id) >= '2024-01-10 12:00'}));
	ok($rows > 360 && $rows < 1440, 'the comparison that stays is not counted twice') or diag $rows;
};

subtest 'generated columns' => sub {
	my $recent = q{WHERE created_at >= '2024-01-10'};

	$node->sql(<<'SQL');
CREATE TABLE stored (id bigint PRIMARY KEY, tenant int, created_at timestamptz(3) GENERATED ALWAYS AS (idgen_timestamp(id)) STORED)
PARTITION BY RANGE (id);
CREATE TABLE stored_early PARTITION OF stored FOR VALUES FROM (MINVALUE) TO (idgen_bound('2024-01-06'));
CREATE TABLE stored_late PARTITION OF stored FOR VALUES FROM (idgen_bound('2024-01-06')) TO (idgen_bound('2025-01-01'));
CREATE TABLE rounded (id bigint PRIMARY KEY, created_at timestamptz(0) GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
INSERT INTO stored TABLE source;
INSERT INTO rounded VALUES (idgen_bound('2024-01-09 23:59:59.9'));
VACUUM ANALYZE stored;
SQL
	no_worse("SELECT count(*) FROM stored $recent", 'stored_late', 'a stored column');
	is($node->sql("SELECT count(*) FROM rounded $recent"), 1, 'a column that rounds is not taken for the time');

	$node->sql('CREATE INDEX by_time ON stored (tenant, created_at)');
	no_worse("SELECT count(*) FROM stored $recent AND tenant = 1", 'stored_early stored_late', 'an index on the column');
	$node->sql('DROP INDEX by_time');

	# Before version 16, a child cannot have an expression of its own.
	my $change = $version < 160000
	  ? q{ALTER TABLE family ALTER created_at DROP EXPRESSION; INSERT INTO family VALUES (1, 1, '2024-06-01');}
	  : q{CREATE TABLE odd (created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(other)) STORED) INHERITS (family);
		  INSERT INTO odd VALUES (1, idgen_bound('2024-06-01'));};
	is($node->sql(<<"SQL"), "0\n1", 'a prepared plan notices that the column is no longer the time');
CREATE TABLE family (id bigint, other bigint, created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
PREPARE recent AS SELECT count(*) FROM family $recent;
EXECUTE recent;
$change
EXECUTE recent;
SQL

	like(
		$node->error_of('CREATE TABLE computed (id bigint, created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) VIRTUAL)'),
		$version < 180000 ? qr/syntax error/ : qr/user-defined function/,
		'PostgreSQL allows no function of an extension in a virtual column');
};

subtest 'foreign partitions' => sub {
	my ($host, $port) = ($node->host, $node->port);

	$node->sql(<<"SQL");
CREATE EXTENSION postgres_fdw;
CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
CREATE TABLE far (id bigint PRIMARY KEY);
INSERT INTO far SELECT idgen_make(now() + interval '10 minutes', 1, n) FROM generate_series(1, 10) n;
INSERT INTO far SELECT id FROM source;
CREATE TABLE sharded (id bigint) PARTITION BY RANGE (id);
CREATE TABLE sharded_old PARTITION OF sharded FOR VALUES FROM (MINVALUE) TO (0);
CREATE FOREIGN TABLE sharded_far PARTITION OF sharded FOR VALUES FROM (0) TO (MAXVALUE)
SERVER loopback OPTIONS (table_name 'far');
ANALYZE sharded;
SQL
	for my $condition (
		q{idgen_timestamp(id) >= now() - interval '1 hour'},
		q{now() - idgen_timestamp(id) < interval '1 hour'},
		q{idgen_timestamp(id) >= '2024-06-01'},
		q{idgen_timestamp(id)::date >= current_date - 1},
		q{id >= idgen_now()})
	{
		my @scans = scanned(plan_of("SELECT * FROM sharded WHERE $condition"));

		is(sum(map { $_->{'Actual Rows'} + ($_->{'Rows Removed by Filter'} // 0) } @scans), 10, "only matches are fetched: $condition");
		is(scalar @scans, 1, "the other foreign partition is pruned: $condition");
	}
	like(
		(scanned(plan_of('SELECT * FROM sharded_far ORDER BY idgen_timestamp(id) DESC LIMIT 20')))[0]{'Remote SQL'},
		qr/ORDER BY id DESC .*LIMIT 20/,
		'the remote server sorts and limits');
};

subtest 'a guard in front of a cast that fails' => sub {
	my $query = q{SET plan_cache_mode = force_generic_plan;
		PREPARE optional (text) AS SELECT count(*) FROM %s WHERE %s;
		EXECUTE optional('')};
	my $guarded = q{$1 = '' OR %s >= $1::timestamptz};

	$node->sql(<<'SQL');
CREATE TABLE native (at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE native_early PARTITION OF native FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
CREATE TABLE native_late PARTITION OF native DEFAULT;
SQL
	like($node->error_of(sprintf $query, 'native', sprintf $guarded, 'at'), qr/22007/,
		'a guarded cast of an empty parameter fails on a key of timestamptz');
	like($node->error_of(sprintf $query, 'stored', sprintf $guarded, 'idgen_timestamp(id)'), qr/22007/,
		'a guarded cast of an empty parameter fails on a key of IDs');
	is($node->sql(sprintf $query, 'stored', q{idgen_timestamp(id) >= coalesce(nullif($1, '')::timestamptz, '-infinity')}),
		14400, "the manual's form of an optional time works");
};

done_testing();
