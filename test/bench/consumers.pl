# Consumers in both editions, against PgQ and pgmq where those are installed.  All of them share
# one run, and take turns.  PEER_PGMQ may name pgmq's plain SQL file instead.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node figure heading interleave median paired_ratio show target);
use Idgen::Portable;
use Idgen::Process;
use Idgen::Session;
use Idgen::Util qw(seconds_now);
use PostgreSQL::Test::Utils;

my $rounds = $ENV{BENCH_ROUNDS} // 5;
my ($writers, $events_each, $batch) = (8, 4000, 100);
my $payload = q{'{"order": 1, "state": "paid"}'};
my $conf = join "\n", 'fsync = on', 'jit = off', 'autovacuum = off', 'shared_buffers = 256MB', 'max_wal_size = 4GB', 'wal_level = replica',
  'wal_log_hints = off', 'track_commit_timestamp = on';
my %nodes = (C => bench_node('C', conf => $conf), portable => Idgen::Portable->create('portable', conf => $conf));
my $outbox = 'CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), payload jsonb)';

sub pgbench
{
	my ($node, $script, @options) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/script.sql';

	append_to_file($file, $script);
	return [ qw(pgbench -n -M prepared), @options, '-f', $file, $node->connstr('postgres') ];
}

sub rate_of
{
	my @call = @_;
	my ($output, $errors) = run_command(pgbench(@call));

	return ($output =~ /^tps = ([\d.]+)/m)[0] // die "pgbench failed: $errors";
}

# Each queue has SQL to start afresh, to send an event, and to read and acknowledge a batch, which
# sets "got" to its size.  The reader is its own ticker for PgQ.
sub queues
{
	my $installed = $nodes{C}->sql(q{SELECT string_agg(name, ' ') FROM pg_available_extensions});
	my %queues = map {
		$_ => {
			node => $nodes{$_},
			reset => "DROP TABLE IF EXISTS outbox, outbox_positions; $outbox; SELECT idgen_create_consumer('outbox', 'reader')",
			send => "INSERT INTO outbox (payload) VALUES ($payload)",
			read => "SELECT count(payload) INTO got FROM idgen_consume(NULL::outbox, 'reader', $batch, '1 s')"
		}
	} keys %nodes;

	if ($installed =~ /\bpgq\b/)
	{
		$nodes{C}->sql('CREATE EXTENSION pgq');
		$queues{PgQ} = {
			node => $nodes{C},
			reset => "SELECT pgq.drop_queue(queue_name, true) FROM pgq.queue; SELECT pgq.create_queue('q'), pgq.register_consumer('q', 'reader');
			          UPDATE pgq.queue SET queue_ticker_max_count = $batch, queue_ticker_max_lag = '10 ms'",
			send => "SELECT pgq.insert_event('q', 'order', $payload)",
			read => q{PERFORM pgq.ticker('q'); COMMIT; batch := pgq.next_batch('q', 'reader'); got := 0;
			          IF batch IS NOT NULL THEN
			              SELECT count(ev_data) INTO got FROM pgq.get_batch_events(batch); PERFORM pgq.finish_batch(batch);
			          END IF}
		};
	}
	if ($installed =~ /\bpgmq\b/ || $ENV{PEER_PGMQ})
	{
		$nodes{C}->sql($ENV{PEER_PGMQ} ? slurp_file($ENV{PEER_PGMQ}) : 'CREATE EXTENSION pgmq');
		$queues{pgmq} = {
			node => $nodes{C},
			reset => q{SELECT pgmq.drop_queue(queue_name::text) FROM pgmq.meta; SELECT pgmq.create('q')},
			send => "SELECT pgmq.send('q', $payload)",
			read => "SELECT array_agg(msg_id), count(message) INTO ids, got FROM pgmq.read('q', 30, $batch);
			         IF got > 0 THEN PERFORM pgmq.delete('q', ids); END IF"
		};
	}
	$queues{$_} or show("  $_ is not installed, so it was not measured.") for qw(PgQ pgmq);
	return %queues;
}

# Events a second, from the first write until the reader has committed the last.  After a batch
# that is not full, every reader rests for 5 ms, so that none takes a core by spinning.
sub end_to_end
{
	my ($queue, $commits) = @_;
	my $events = $writers * $events_each;

	local $ENV{PGOPTIONS} = "-c synchronous_commit=$commits";
	$queue->{node}->sql("$queue->{reset}; CHECKPOINT");
	my $reader = Idgen::Session->new($queue->{node}, 'postgres', $queue->{node}->sql('SELECT user'));
	my $started = seconds_now();

	$reader->start(
		"DO \$\$ DECLARE total int := 0; got int; batch bigint; ids bigint[]; BEGIN
		 WHILE total < $events LOOP
		     $queue->{read}; COMMIT; total := total + got;
		     IF got < $batch THEN PERFORM pg_sleep(0.005); END IF;
		 END LOOP;
		 ASSERT total = $events; END \$\$");
	rate_of($queue->{node}, $queue->{send}, '-c', $writers, '-t', $events_each);
	$reader->finish;
	die $reader->error if $reader->error;
	return $events / (seconds_now() - $started);
}

# No consumer can be faster than this.
sub unread_inserts
{
	my ($commits) = @_;

	local $ENV{PGOPTIONS} = "-c synchronous_commit=$commits";
	$nodes{C}->sql("DROP TABLE IF EXISTS outbox, outbox_positions; $outbox; CHECKPOINT");
	my $started = seconds_now();
	rate_of($nodes{C}, "INSERT INTO outbox (payload) VALUES ($payload)", '-c', $writers, '-t', $events_each);
	return $writers * $events_each / (seconds_now() - $started);
}

sub throughput
{
	my ($commits, %queues) = @_;
	my $rates = interleave(
		$rounds,
		unread => sub { unread_inserts($commits) },
		map { my $queue = $queues{$_}; $_ => sub { end_to_end($queue, $commits) } } keys %queues);

	heading("Events from end to end: $writers writers, batches of $batch, synchronous_commit = $commits");
	figure("$_, commits $commits", median(@{ $rates->{$_} }), '/s') for sort keys %queues;
	for my $peer (grep { $queues{$_} } qw(PgQ pgmq))
	{
		target("$_ against $peer, commits $commits", paired_ratio($rates, $_, $peer), 'x', $_ eq 'C' ? '>= 1.5' : '>= 1') for sort keys %nodes;
		figure("Inserts that nobody reads against $peer, commits $commits", paired_ratio($rates, 'unread', $peer), 'x');
	}
	return;
}

# Eight clients write 500 rows a second, for a reader that waits.
sub delay
{
	my ($edition, $queue) = @_;
	my $node = $queue->{node};

	$node->sql("$queue->{reset}; CREATE UNLOGGED TABLE seen (id bigint, at timestamptz DEFAULT clock_timestamp())");
	my $reader = Idgen::Process->start(
		pgbench($node, "INSERT INTO seen SELECT id FROM idgen_consume(NULL::outbox, 'reader', $batch, '10 s')", qw(-T 600)));
	$node->sql($queue->{send});
	$node->wait_until('EXISTS (TABLE seen)');
	rate_of($node, $queue->{send}, '-c', $writers, qw(-R 500 -T 6));
	$node->wait_until('(SELECT count(*) FROM seen) = (SELECT count(*) FROM outbox)');
	$reader->finish('KILL');
	$node->sql(q{SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE query LIKE 'INSERT INTO seen%'});

	my $ms = $node->sql(
		q{SELECT 1000 * extract(epoch FROM percentile_disc(0.99) WITHIN GROUP (ORDER BY at - pg_xact_commit_timestamp(o.xmin)))
		  FROM outbox o JOIN seen USING (id)});
	return target("$edition: from a commit to a waiting reader, p99", $ms, 'ms', '<= 20');
}

# Commits are not flushed, since waiting for the disk would hide the guard's cost.
sub guard_cost
{
	my ($edition, $queue) = @_;
	my $node = $queue->{node};

	local $ENV{PGOPTIONS} = '-c synchronous_commit=off';
	$node->sql("$queue->{reset}; CREATE TABLE unguarded (LIKE outbox INCLUDING ALL)");
	my $rates = interleave(
		4 * $rounds + 1,
		map { my $send = $queue->{send} =~ s/outbox/$_/r; $_ => sub { rate_of($node, $send, '-c', $writers, qw(-t 1000)) } } qw(outbox unguarded));
	return target("$edition: inserts with the guard, against none", paired_ratio($rates, qw(outbox unguarded)), 'x', $edition eq 'C' ? '>= 0.9' : '>= 0.8');
}

# Both tables have 1,000 rows left, and each batch is rolled back.
sub history_cost
{
	my ($edition) = @_;
	my $node = $nodes{$edition};
	my %consumed = (young => 0, aged => 1_000_000);

	$node->sql(
		"CREATE TABLE $_ (LIKE outbox INCLUDING ALL); INSERT INTO $_ SELECT n, $payload FROM generate_series(1, $consumed{$_} + 1000) n;
		 VACUUM ANALYZE $_; SELECT idgen_create_consumer('$_', 'reader', after => $consumed{$_})") for keys %consumed;
	my $rates = interleave(
		2 * $rounds + 1,
		map { my $read = "BEGIN;\nSELECT * FROM idgen_consume(NULL::$_, 'reader', $batch);\nROLLBACK;"; $_ => sub { rate_of($node, $read, qw(-t 200)) } }
		  keys %consumed);
	figure("$edition: a batch of $batch", 1e6 / median(@{ $rates->{young} }), 'us');
	return target("$edition: the same after a million rows", paired_ratio($rates, qw(young aged)), 'x', '<= 1.1');
}

heading('Consumers');
my %queues = queues();
throughput($_, %queues) for qw(on off);
for my $edition (sort keys %nodes)
{
	heading("Consumers, the $edition edition");
	$_->($edition, $queues{$edition}) for \&delay, \&guard_cost, \&history_cost;
}
