# The manual's recipe for TimescaleDB, and queries by time on its hypertables.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::TimeQueries qw(explain_twice buffers scanned);
use Idgen::Util qw(doc_blocks);
use Test::More;

my ($setup, $upkeep) = grep { /readings/ } doc_blocks('docs/queries.md', 'sql');
my $node = Idgen::Node->create('timescaledb',
	conf => "shared_preload_libraries = 'timescaledb, idgen'\ntimescaledb.telemetry_level = off");

sub chunks_read
{
	my ($query) = @_;
	return scalar scanned(explain_twice($node, $query));
}

$node->sql('CREATE EXTENSION timescaledb');
$node->sql($setup) for 1, 2;

# Forty days up to the end of 2024-02-09, with five rows at each time.
$node->sql(<<'SQL');
INSERT INTO readings
SELECT idgen_make(time, 1, n), hashint4(n + extract(epoch FROM time)::int)
FROM generate_series(timestamptz '2024-01-01', '2024-02-09 23:00', '1 hour') time, generate_series(1, 5) n;
CREATE TABLE unindexed (LIKE readings);
SELECT create_hypertable('unindexed', by_range('id', idgen_span('1 day')), create_default_indexes => false);
CREATE TABLE by_time (LIKE readings);
SELECT create_hypertable('by_time', by_range('id', interval '1 day', 'idgen_timestamp(bigint)'::regprocedure),
                         create_default_indexes => false);
INSERT INTO unindexed TABLE readings;
INSERT INTO by_time TABLE readings;
ANALYZE;
SQL

for my $libraries ('timescaledb, idgen', 'idgen, timescaledb', 'timescaledb')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	$node->restart;

	is(chunks_read("SELECT * FROM $_->[0] $_->[1]"), 1, "$libraries: one chunk of $_->[0] $_->[1]")
	  for (
		[ readings => q{WHERE idgen_timestamp(id) >= '2024-02-09'} ],
		[ readings => q{WHERE idgen_timestamp(id) >= now() - (now() - '2024-02-09')} ],
		[ readings => q{WHERE idgen_timestamp(id)::date = '2024-01-20'} ],
		[ by_time => q{WHERE idgen_timestamp(id) >= '2024-02-09'} ]);

	my ($newest, $by_hand) = explain_twice($node, map { "SELECT * FROM readings ORDER BY $_ DESC LIMIT 20" } 'idgen_timestamp(id)', 'id');
	cmp_ok(buffers($newest), '<=', buffers($by_hand) + 2, "$libraries: the newest rows cost what they do by hand");

	my $queries = join ";\n", map {
		(   "SELECT idgen_timestamp(id) FROM $_ ORDER BY 1 DESC LIMIT 7",
			"SELECT * FROM $_ ORDER BY idgen_timestamp(id) DESC, value LIMIT 3",
			"SELECT sum(id) FROM (SELECT id FROM $_ ORDER BY idgen_timestamp(id) FETCH FIRST 2 ROWS WITH TIES) s",
			"SELECT min(idgen_timestamp(id)), max(idgen_timestamp(id)) FROM $_",
			"SELECT * FROM $_ WHERE idgen_timestamp(id)::date <= '2024-01-20' ORDER BY idgen_timestamp(id) DESC, id DESC LIMIT 7")
	} qw(readings unindexed by_time);
	is($node->sql($queries), $node->sql("SET idgen.enable_pruning = off; $queries"), "$libraries: the rows are the same");
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'timescaledb, idgen'");
$node->restart;
$node->sql("INSERT INTO readings (value) VALUES (1); $upkeep") for 1, 2;
is($node->sql('SELECT count(*) FROM readings'), 2, 'retention drops the old chunks and keeps the new rows');

done_testing();
