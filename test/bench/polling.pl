# Polling by ID in both editions, against the plain query and, where it is
# installed, pg_incremental.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node figure heading interleave median paired paired_ratio show target);
use Idgen::Portable;
use Idgen::Process;
use PostgreSQL::Test::Utils;

my $conf = join "\n", 'fsync = on', 'jit = off', 'autovacuum = off', 'shared_buffers = 256MB', 'wal_level = replica',
  'wal_log_hints = off', 'max_connections = 1020', 'track_commit_timestamp = on';
my $node;

sub pgbench
{
	my ($script, @options) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/script.sql';

	append_to_file($file, $script);
	return [ 'pgbench', '-n', @options, '-f', $file, $node->connstr('postgres') ];
}

# A measurement: the microseconds that a client takes for the statement.
sub client_us
{
	my ($statement, $runs) = @_;
	my $command = pgbench($statement, '-t', $runs);

	return sub { 1e6 / (((run_command($command))[0] =~ /^tps = ([\d.]+)/m)[0] // die "pgbench failed on $statement") };
}

# The first ID of a transaction pays for holding the horizon back.
sub writer_cost
{
	my $transactions = 20_000;
	my $loop = 'DO $$ DECLARE id bigint; BEGIN FOR i IN 1 .. %d LOOP id := %s(); COMMIT; END LOOP; END $$';

	$node->sql('CREATE TABLE inserted (id bigint PRIMARY KEY DEFAULT idgen_next())');
	local $ENV{PGOPTIONS} = '-c synchronous_commit=off';
	my $us = interleave(
		41,
		insert => client_us('INSERT INTO inserted DEFAULT VALUES', 1000),
		map { $_ => client_us(sprintf($loop, $transactions, $_), 1) } qw(idgen_next read_clock));
	my $first_id_us = paired($us, sub { ($_[0] - $_[1]) / $transactions }, qw(idgen_next read_clock));

	figure("A transaction's first ID, over a clock read", 1000 * $first_id_us, 'ns');
	return target('The same, of a single-row insert that is not flushed', 100 * $first_id_us / median(@{ $us->{insert} }), '%', '<= 1');
}

sub poll_cost
{
	my ($limit) = @_;
	my $after = $node->sql(
		q{CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), topic text, payload jsonb);
		  INSERT INTO outbox (topic, payload) SELECT 'orders', jsonb_build_object('order', n, 'state', 'paid') FROM generate_series(1, 200000) n;
		  VACUUM ANALYZE outbox;
		  SELECT id FROM outbox ORDER BY id OFFSET 100000 LIMIT 1});

	for my $connections (0, 1000)
	{
		my $crowd = $connections && Idgen::Process->start(pgbench("SELECT 1;\n\\sleep 600 s", '-c', $connections));

		$node->wait_until("count(*) = $connections FROM pg_stat_activity WHERE query = 'SELECT 1;' AND state = 'idle'");
		my $us = interleave(
			41,
			plain => client_us("SELECT * FROM outbox WHERE id > $after ORDER BY id LIMIT 1000", 500),
			poll => client_us("SELECT * FROM idgen_poll(NULL::outbox, $after, 1000)", 500));
		my @ratio = ($node->name . ": against the plain query, $connections other connections", paired_ratio($us, qw(poll plain)), 'x');

		figure($node->name . ": a poll of 1,000 rows, $connections other connections", median(@{ $us->{poll} }), 'us');
		$connections ? figure(@ratio) : target(@ratio, "<= $limit");
		$crowd->finish('KILL') if $crowd;
	}
	return $node->wait_until(q{count(*) = 0 FROM pg_stat_activity WHERE query = 'SELECT 1;'});
}

# Four clients write 500 transactions a second, while the reader runs every millisecond.
sub follow
{
	my ($read, $write, $seconds) = @_;

	$node->sql('TRUNCATE events, seen');
	local $ENV{PGOPTIONS} = '-c client_min_messages=warning';
	my $reader = Idgen::Process->start(pgbench("SET synchronous_commit = off \\; $read;\n\\sleep 1 ms", qw(-T 600)));
	$node->sql('INSERT INTO events DEFAULT VALUES');
	$node->wait_until('EXISTS (TABLE seen)');
	system_or_bail(@{ pgbench($write, qw(-c 4 -R 500 -T), $seconds) });
	my $last = $node->sql('INSERT INTO events DEFAULT VALUES RETURNING id');
	$node->wait_until("max(id) = $last FROM seen");
	return $reader->finish('KILL');
}

# "read" copies the new IDs from the table events to the table seen, and "draw" makes one.
sub compare_reader
{
	my ($name, $read, $draw, $limit) = @_;

	follow($read, 'INSERT INTO events DEFAULT VALUES', 8);
	my @delay = (
		"$name: from a commit to the reader, p99",
		$node->sql(
			q{SELECT 1000 * extract(epoch FROM percentile_disc(0.99) WITHIN GROUP (ORDER BY at - pg_xact_commit_timestamp(e.xmin)))
			  FROM events e JOIN seen USING (id)}),
		'ms');
	$limit ? target(@delay, "<= $limit") : figure(@delay);

	follow($read, "BEGIN;\nSELECT $draw AS id \\gset\n\\set pause random(0, 8)\n\\sleep :pause ms\nINSERT INTO events VALUES (:id);\nCOMMIT;", 3);
	figure("$name: rows missed, with IDs drawn before the insert",
		$node->sql('SELECT 100.0 * avg((at IS NULL)::int) FROM events LEFT JOIN seen USING (id)'), '%');

	my $writer = Idgen::Process->start(pgbench('BEGIN; INSERT INTO events DEFAULT VALUES; SELECT pg_sleep(2); COMMIT;', qw(-t 1)));
	$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%pg_sleep(2)%')});
	figure("$name: a read beside a transaction of 2 s", client_us($read, 1)->() / 1000, 'ms');
	return $writer->finish;
}

sub create_events
{
	my ($key) = @_;

	return $node->sql(
		"DROP TABLE IF EXISTS events, seen; CREATE TABLE events (id $key PRIMARY KEY);
		 CREATE TABLE seen (id bigint PRIMARY KEY, at timestamptz DEFAULT clock_timestamp())");
}

sub measure_edition
{
	my ($limit) = @_;

	poll_cost($limit);
	create_events('bigint DEFAULT idgen_next()');
	return compare_reader($node->name, 'INSERT INTO seen SELECT id FROM idgen_poll(NULL::events, (SELECT coalesce(max(id), 0) FROM seen))', 'idgen_next()', 10);
}

sub measure_pg_incremental
{
	return show('  It is not installed, so it was not measured.')
	  unless $node->sql(q{SELECT name FROM pg_available_extensions WHERE name = 'pg_incremental'});

	create_events('bigserial');
	$node->sql(
		q{CREATE EXTENSION pg_incremental;
		  SELECT incremental.create_sequence_pipeline('copy', 'events',
		      'INSERT INTO seen SELECT id FROM events WHERE id BETWEEN $1 AND $2', schedule => NULL)});
	return compare_reader('pg_incremental', q{CALL incremental.execute_pipeline('copy')}, q{nextval('events_id_seq')});
}

heading('Polling, the C edition');
$node = bench_node('C', conf => $conf);
writer_cost();
measure_edition(1.2);

heading('pg_incremental, on a bigserial key');
measure_pg_incremental();
$node->stop;

heading('Polling, the portable edition');
$node = Idgen::Portable->create('portable', conf => $conf);
measure_edition(2);
