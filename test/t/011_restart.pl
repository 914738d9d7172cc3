# Crashes, restarts and the life of the background worker.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(ascending duplicates wait_for);
use Test::More;

my $node = Idgen::Node->create('restart', fake_clock => 1, conf => 'synchronous_commit = off');

subtest 'the lease is announced and shown' => sub {
	my $id = $node->next_id;
	my $pid = $node->keeper_pid;

	ok($node->log_contains(qr/leased worker ID \d+ .*\n.*DETAIL:  IDs are unique within this server only/), 'log');
	is($node->status('state, scope, registry, datacenter'), 'ready|server|embedded|0', 'status');
	is( $node->sql(
			"SELECT worker_id = (idgen_parts($id)).worker_id, host <> '', pid, connected,
			        leased_at < idgen_timestamp($id) AND idgen_timestamp($id) <= expires_at
			 FROM idgen_registry.leases"),
		"t|t|$pid|t|t",
		'leases');
};

subtest 'a clean restart' => sub {
	my $before = $node->next_id;
	my $worker = $node->status('worker_id');

	$node->restart;
	cmp_ok($node->next_id, '>', $before, 'the first call succeeds, in order');
	isnt($node->status('worker_id'), $worker, 'on another worker ID');
	is( $node->sql("SELECT token_hash IS NULL, ceiling_ms FROM idgen_registry.workers WHERE worker_id = $worker"),
		't|' . ($before >> 22),
		'the old one was released at its last ID');
};

subtest 'kill -9, then a start with the clock 5 s back' => sub {
	my $session = $node->background_psql('postgres');
	my @ids = split /\n/, $session->query_safe('BEGIN; SELECT idgen_next() FROM generate_series(1, 5000)');

	push @ids, $node->ids(5000);
	my $earlier = $node->sql("SELECT idgen_timestamp($ids[-1])::timestamp - interval '5 s'");
	$node->crash;
	$session->{run}->kill_kill;

	# Frozen at first, so that a slow start cannot use the step up.
	$node->set_clock($earlier);
	$node->start;
	like($node->error_of('SELECT idgen_next()'), qr/ID002/, 'refused');

	$node->set_clock('-5');
	push @ids, wait_for(
		'the clock to catch up',
		sub {
			my (undef, $id, $error) = $node->psql('postgres', "\\set VERBOSITY sqlstate\nSELECT idgen_next()");
			die "unexpected $error" if $error && $error !~ /ID002/;
			return $id;
		});
	is(duplicates(@ids, $node->ids(20_000)), 0, 'no duplicate');
};

subtest 'a crashed backend' => sub {
	my $before = $node->next_id;
	my $offset = $node->log_size;

	kill 'KILL', $node->keeper_pid;
	$node->wait_for_log(qr/reinitializing.*ready to accept/s, $offset);
	cmp_ok($node->next_id, '>', $before, 'IDs follow the restart');
	is($node->status('claims'), 1, 'under a fresh claim');
};

subtest 'a terminated worker' => sub {
	my $before = $node->next_id;
	my $pid = $node->keeper_pid;

	$node->sql("SELECT pg_terminate_backend($pid, 60000)");
	cmp_ok($node->next_id, '>', $before, 'a call waits for its successor');
	isnt($node->keeper_pid, $pid, 'which is running');
};

subtest 'a role that holds every advisory lock' => sub {
	my $pid = $node->keeper_pid;

	like(
		$node->sql(
			"SELECT count(pg_try_advisory_lock(idgen_registry.lock_space(), w)) FROM generate_series(0, 31) w;
			 SELECT pg_terminate_backend($pid, 60000);
			 SELECT pg_try_advisory_lock(idgen_registry.lock_space(), w) FROM generate_series(0, 31) w ORDER BY 1 LIMIT 1;
			 SELECT idgen_next()"),
		qr/^32\nt\nt\n\d+$/,
		'does not keep the server from a lease');
};

subtest 'a suspension longer than the lease' => sub {
	$node->sql(q{SELECT idgen_registry.configure(lease => '1 s')});
	$node->restart;
	my $before = $node->next_id;
	my $claims = $node->status('claims');

	$node->freeze;
	$node->set_clock('+60');
	$node->thaw;
	cmp_ok($node->next_id, '>', $before + (60_000 << 22), 'the first call succeeds');
	cmp_ok($node->status('claims'), '>', $claims, 'under a new grant');
};

subtest 'a dropped registry' => sub {
	my $before = $node->next_id;
	my $claims = $node->status('claims');

	$node->sql('DROP EXTENSION idgen_registry');
	$node->wait_for_status("claims > $claims");
	ok(ascending($before, $node->ids(2)), 'is made again');
};

subtest 'a new split' => sub {
	my $before = $node->next_id;

	$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 16');
	$node->restart;
	cmp_ok($node->next_id, '>', $before, 'takes a restart and no more');
	is($node->sql('SELECT sequence_bits, worker_ids FROM idgen_registry.status'), '16|2', 'the registry follows');
	is($node->sql('SELECT sequence FROM idgen_parts(65535)'), 65_535, 'and so does decoding');
};

subtest 'a killed postmaster' => sub {
	my $pid = $node->keeper_pid;

	$node->kill9;
	ok(wait_for('the worker to exit', sub { !Idgen::Node::process_is_alive($pid) }), 'takes the worker with it');
};

done_testing();
