# Crashes, restarts and the life of the background worker.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(ascending duplicates wait_for);
use PostgreSQL::Test::Utils;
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

# The first ID after a pause is the last that the registry hears of.
subtest 'kill -9, then a start with the clock 4 s back' => sub {
	my $before = $node->next_id;
	my $earlier = $node->sql("SELECT idgen_timestamp($before)::timestamp - interval '4 s'");

	$node->crash;
	$node->set_clock($earlier);
	$node->start;
	$node->wait_for_status(q{state = 'ready'});
	$node->set_clock($node->sql("SELECT timestamp '$earlier' + '10 ms'"));
	cmp_ok($node->next_id, '>', $before, 'the first call succeeds, in order');
	$node->set_clock('+0');
};

subtest 'kill -9, then a start with the clock 20 s back' => sub {
	my $session = $node->background_psql('postgres');
	my @ids = split /\n/, $session->query_safe('BEGIN; SELECT idgen_next() FROM generate_series(1, 5000)');

	push @ids, $node->ids(5000);
	my $earlier = $node->sql("SELECT idgen_timestamp($ids[-1])::timestamp - interval '20 s'");
	$node->crash;
	$session->{run}->kill_kill;

	# Frozen at first, so that a slow start cannot use the step up.
	$node->set_clock($earlier);
	$node->start;
	like($node->error_of('SELECT idgen_next()'), qr/ID002/, 'refused');

	$node->set_clock('-6');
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
	my $lease = $node->status('worker_id, claims');

	$node->sql("SELECT pg_terminate_backend($pid, 60000)");
	cmp_ok($node->sql('SET idgen.lease_wait = 0; SELECT idgen_next()'), '>', $before, 'stops no ID');
	isnt($node->keeper_pid, $pid, 'and its successor');
	$node->wait_until("pid = @{[ $node->keeper_pid ]} AND connected FROM idgen_registry.leases WHERE worker_id = (SELECT worker_id FROM idgen_status)");
	is($node->status('worker_id, claims'), $lease, 'goes on with the lease');
};

subtest 'a worker terminated during a smart shutdown' => sub {
	my $session = $node->background_psql('postgres');
	my $pid = $node->keeper_pid;
	my $offset = $node->log_size;

	system_or_bail(qw(pg_ctl stop --mode=smart --no-wait -D), $node->data_dir);
	$node->wait_for_log(qr/smart shutdown request/, $offset);
	$session->query_safe("SET idgen.lease_wait = 0; SELECT pg_terminate_backend($pid, 60000)");
	ok(ascending(split /\n/, $session->query_safe('SELECT idgen_next() FROM generate_series(1, 10)')), 'stops no ID');
	$node->stop;
	$session->{run}->kill_kill;
	$node->start;
};

subtest 'a role that holds every advisory lock' => sub {
	my $session = $node->background_psql('postgres');
	my $renewals = $node->status('renewals');

	$session->query_safe("SELECT pg_terminate_backend(@{[ $node->keeper_pid ]}, 60000);
	                      SELECT pg_advisory_lock(idgen_registry.lock_space(), w) FROM generate_series(0, 31) w");
	ok($node->wait_until("idgen_next() > 0 AND renewals > $renewals + 1 FROM idgen_status"), 'does not keep the server from its lease');
	$session->quit;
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
	is($node->status('claims'), $claims, 'under the same lease, renewed');
};

subtest 'more sequence bits' => sub {
	my $before = $node->next_id;

	$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 16');
	$node->restart;
	cmp_ok($node->next_id, '>', $before, 'takes a restart and no more');
	is($node->sql('SELECT sequence_bits, worker_ids FROM idgen_registry.status'), '16|2', 'the registry follows');
	is($node->sql('SELECT sequence FROM idgen_parts(65535)'), 65_535, 'and so does decoding');
};

subtest 'two crashes in a row, with one worker ID to use' => sub {
	for my $crash (1, 2)
	{
		my $before = $node->next_id;
		my $offset = $node->log_size;

		is($node->status(q{lease_remaining - clock_lead <= '4 s'}), 't', 'the lease ends soon enough after the last ID to wait for');
		kill 'KILL', $node->keeper_pid;
		$node->wait_for_log(qr/reinitializing.*ready to accept/s, $offset);
		cmp_ok($node->sql(q{SET idgen.lease_wait = '1min'; SELECT idgen_next()}), '>', $before, "IDs follow crash $crash");
	}
};

subtest 'a killed postmaster' => sub {
	my $pid = $node->keeper_pid;

	$node->kill9;
	ok(wait_for('the worker to exit', sub { !Idgen::Node::process_is_alive($pid) }), 'takes the worker with it');
};

done_testing();
