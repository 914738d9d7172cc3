# Many sessions, databases and roles on one server.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(ascending);
use Test::More;

my $node = Idgen::Node->create('sessions');

subtest 'two tables in each of two databases' => sub {
	my @ids;

	$node->sql('CREATE DATABASE other');
	$node->safe_psql('other', 'CREATE EXTENSION idgen');
	for my $table (qw(a b))
	{
		for my $database (qw(postgres other))
		{
			push @ids, split /\n/, $node->safe_psql(
				$database,
				"CREATE TABLE $table (id bigint DEFAULT idgen_next(), n int);
				 INSERT INTO $table (n) SELECT generate_series(1, 10000) RETURNING id");
		}
	}
	is(scalar @ids, 40_000, 'all inserted');
	ok(ascending(@ids), 'one rising series');
};

subtest 'concurrent sessions' => sub {
	my $before = $node->status('ids_issued');

	$node->sql('CREATE UNLOGGED TABLE drawn (id bigint)');
	$node->pgbench(
		'--no-vacuum --client=4 --jobs=2 --transactions=20',
		0, [qr{processed: 80/80}], [qr/^$/], 'pgbench',
		{
			draw => 'INSERT INTO drawn SELECT idgen_next() FROM generate_series(1, 3000)
			         UNION ALL SELECT unnest(idgen_next_batch(3000))'
		});
	is($node->sql('SELECT count(DISTINCT id) FROM drawn'), 480_000, 'no duplicate');
	is($node->status('ids_issued') - $before, 480_000, 'the counter is exact');
};

subtest 'a parallel CREATE TABLE AS' => sub {
	my $plan = $node->sql(
		'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
		 SET parallel_leader_participation = off;
		 EXPLAIN (ANALYZE, VERBOSE) CREATE TABLE parallel AS SELECT idgen_next() AS id FROM drawn');

	like($plan, qr/Workers Launched: [1-9].*Parallel Seq Scan[^\n]*\n\s*Output: idgen_next/s, 'workers draw the IDs');
	is($node->sql('SELECT count(DISTINCT id) FROM parallel'), 480_000, 'no duplicate');
};

subtest 'a role with no grants' => sub {
	$node->sql('CREATE ROLE plain');
	is($node->sql('SET ROLE plain; SELECT idgen_timestamp(idgen_next()) <= clock_timestamp()'), 't', 'makes and decodes');
	like($node->error_of("SET ROLE plain; $_"), qr/42501/, $_)
	  for 'SELECT idgen_accept_clock()', 'TABLE idgen_registry.workers', 'TABLE idgen_registry.leases',
	  'UPDATE idgen_registry.workers SET ceiling_ms = 0', q{SELECT idgen_registry.claim(0, 12, 0, '', 0)},
	  'SHOW idgen.registry';
	is($node->sql('SET ROLE pg_monitor; SELECT in_use FROM idgen_registry.status, idgen_registry.leases'),
		1, 'pg_monitor reads the views');
	like($node->error_of('SET ROLE pg_monitor; SELECT idgen_registry.start_quarantine()'), qr/42501/, 'and no more');
};

subtest 'time zones and date styles' => sub {
	for my $zone (qw(UTC America/New_York Asia/Kathmandu))
	{
		local $ENV{TZ} = $zone;
		$node->restart;
		for my $style ('ISO', 'SQL, DMY', 'German')
		{
			is( $node->sql(
					"SET TimeZone = '$zone'; SET DateStyle = '$style';
					 SELECT extract(epoch FROM idgen_timestamp(584531627212800000))"),
				'1717200000.000000', "$zone, $style");
		}
	}
};

done_testing();
