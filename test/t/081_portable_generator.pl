# The portable generator: its clock guard, its lock, restarts and settings.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Util qw(ascending duplicates);
use Test::More;

my $node = Idgen::Portable->create('node', fake_clock => 1);
my $session = $node->background_psql('postgres', on_error_stop => 0);
my $session_pid = $session->query_safe('SELECT pg_backend_pid()');
my @issued;

sub draw
{
	my ($count) = @_;
	my @ids = $node->ids($count);

	push @issued, @ids;
	return @ids;
}

# Starts a statement that is expected to wait, and returns once it does.
sub start_waiting
{
	my ($sql, $wait_event) = @_;

	$session->query_until(qr/sent\n/, "\\echo sent\n$sql;\n");
	return $node->wait_until("wait_event = '$wait_event' FROM pg_stat_activity WHERE pid = $session_pid");
}

sub result_of_wait { return $session->query_until(qr/done\n/, "\\echo done\n") =~ s/\s*done\n//r; }

subtest 'an open transaction holds nobody up' => sub {
	$session->query_safe('BEGIN; SELECT idgen_next()');
	is($node->sql(q{SELECT count(*) FROM pg_locks WHERE relation = 'idgen_internal.counter_lock'::regclass}), 0,
		"an open transaction that has drawn an ID does not hold the counter's lock");
	ok(ascending(draw(20_000)), 'other sessions make IDs beside an open transaction');
	$session->query_safe('COMMIT');

	$session->query_safe('BEGIN; LOCK idgen_internal.counter_lock IN ACCESS SHARE MODE');
	ok(draw(1), "a dump's lock on the counter holds up no call");
	$session->query_safe('COMMIT');
};

subtest 'nobody queues for the lock' => sub {
	my $holder = $node->background_psql('postgres');
	my $counter_ms = 'SELECT last_value >> 22 FROM idgen_internal.counter';

	$node->set_clock('2029-12-31 00:00:00');
	my ($last) = draw(1);
	$holder->query_safe('BEGIN; LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE');
	$node->set_clock('2029-12-31 00:00:00.005');
	is($node->sql(q{SET lock_timeout = '1ms'; SELECT idgen_next()}), $last + 1, "while the counter's lock is taken, a call uses a fresh value");

	$node->set_clock('2029-12-31 00:01:00');
	ok(start_waiting(q{SET lock_timeout = '1ms'; SELECT idgen_timestamp(idgen_next()); RESET lock_timeout}, 'PgSleep'),
		"while the counter's lock is taken, a call waits rather than use a stale value");
	is($node->sql($counter_ms), $last >> 22, 'the counter is set only under its lock');
	$holder->query_safe('COMMIT');
	$holder->quit;
	$node->set_clock('2029-12-31 00:01:01');
	is(result_of_wait(), '2029-12-31 00:01:01+00', "a call that waited for the counter's lock looks at the clock again");
};

subtest 'a call that was overtaken' => sub {
	my ($stale) = draw(1);

	$node->set_clock('2029-12-31 00:01:02');
	draw(1);
	is($node->sql("SELECT idgen_internal.follow_clock($stale, 0)"), '', 'a call that was overtaken does not start the same millisecond again');
};

subtest 'a millisecond whose sequence numbers have run out' => sub {
	my $parts = 'SELECT created_at, worker_id FROM idgen_parts(idgen_next())';
	my $run_on = q{SELECT setval('idgen_internal.counter', last_value | %d) FROM idgen_internal.counter};

	$node->sql(sprintf $run_on, 4095);
	$node->set_clock('2029-12-31 00:01:02.001');
	is($node->sql($parts), '2029-12-31 00:01:02.001+00|0', 'a used-up millisecond is followed by the next, with the right worker ID');

	$node->sql(sprintf $run_on, 2**22 - 4096);
	$node->set_clock('2029-12-31 00:01:02.002');
	is($node->sql($parts), '2029-12-31 00:01:02.003+00|0', 'a millisecond that other sessions could count into is passed over');
};

subtest 'sequences that a tool has set back' => sub {
	$node->set_clock('2029-12-31 00:01:03');
	draw(1);
	$node->sql(q{SELECT setval('idgen_internal.counter', 1), setval('idgen_internal.high_water_mark', 1)});
	is($node->sql('SELECT idgen_timestamp(idgen_next())'), '2029-12-31 00:01:03.001+00',
		'the present millisecond is not started again after the sequences were set back');
};

subtest 'true times, and a full millisecond' => sub {
	for my $time ('2030-01-01 00:00:00.000999', '2030-01-01 00:00:00.010', '2030-01-01 00:00:00.027')
	{
		$node->set_clock($time);
		is($node->sql(q{SELECT idgen_timestamp(idgen_next()) = date_trunc('milliseconds', clock_timestamp())}), 't',
			"an ID that is made at $time has the clock's millisecond");
	}
	$node->set_clock('2030-01-01 00:00:00.036999');
	is($node->sql('SELECT idgen_timestamp(idgen_next())'), '2030-01-01 00:00:00.027+00', 'a millisecond serves for under 10 ms');
	$node->set_clock('2030-01-01 00:00:00.1');
	my $first = $node->sql('SELECT sequence FROM idgen_parts(' . (draw(1))[0] . ')');
	cmp_ok($first, '<', 2048, 'a millisecond starts in the lower half of the sequence numbers');
	is($node->sql('SELECT sequence FROM idgen_parts(' . (draw(4095 - $first))[-1] . ')'), 4095, 'a millisecond runs to the last sequence number');
	like($node->error_of('SELECT idgen_next()'), qr/ID002: .*system clock does not advance/,
		'the error names a frozen clock once its millisecond is full');
	$node->set_clock('2030-01-01 00:00:00.102');
};

subtest 'a clock that steps back' => sub {
	my $last = $session->query_safe('SELECT idgen_next()');

	$node->set_clock('2029-12-31 23:59:55.102');
	is($session->query_safe('SELECT idgen_next()'), $last += 2, 'after a step back of 5 s, IDs go on past the value that a horizon may have');
	is($node->status('state, clock_lead'), 'ready|00:00:05', 'idgen_status shows the lead after a step back');

	$node->set_clock('2029-12-31 23:59:55.091');
	like($node->error_of('SELECT idgen_next()'), qr/ID002.*5\.011 s behind 2030-01-01 00:00:00.102/s,
		'a call is refused after a step back of over 5 s');
	is($node->status('state, clock_behind, clock_refusals, clock_lead'), 'clock_behind|00:00:05.011|2|00:00:00',
		'idgen_status shows a clock that is behind');
	$session->query('SELECT idgen_next()');
	$session->{stderr} = '';
	is($session->query_safe('SELECT idgen_last()'), $last, 'idgen_last() is still the last ID after a refused call');

	$node->sql('CREATE TABLE t AS SELECT 1');
	$node->crash;
	$node->start;
	like($node->error_of('SELECT idgen_next()'), qr/ID002/, 'a crash does not lift the clock guard');
	$session->reconnect_and_clear;
	$session_pid = $session->query_safe('SELECT pg_backend_pid()');

	$node->set_clock('2029-12-31 23:59:58');
	cmp_ok((draw(1))[0], '>', $last, 'within the lead, IDs resume in order');
};

subtest 'a clock outside the range' => sub {
	for my $time ('2019-12-31 23:59:59.999', '2089-09-06 15:47:35.552', '2100-01-01 00:00:00')
	{
		$node->set_clock($time);
		like($node->error_of('SELECT idgen_next()'), qr/ID003/, "a call is refused at $time, outside the range of IDs");
	}
	is($node->status('state'), 'clock_out_of_range', 'idgen_status shows a clock outside the range');
};

subtest 'idgen_accept_clock' => sub {
	$node->set_clock('2030-01-01 00:00:00.1');
	$node->as_owner(q{SELECT idgen_portable.configure(max_clock_wait => '0', max_clock_lead => '0')});
	is($node->as_owner('BEGIN; SELECT idgen_accept_clock(); ROLLBACK; SELECT state FROM idgen_status'),
		"t\nclock_behind", 'idgen_accept_clock() can be rolled back');

	# This session has planned the call with the old worker ID.
	$session->query('SELECT idgen_next()');
	$session->{stderr} = '';
	my $operator = $node->background_psql('postgres');
	$operator->query_safe('SET client_min_messages = error; BEGIN; SELECT idgen_accept_clock()');
	start_waiting('SELECT idgen_next()', 'relation');
	$operator->query_safe('COMMIT');
	$operator->quit;
	push @issued, result_of_wait();
	is($node->sql("SELECT created_at, worker_id FROM idgen_parts($issued[-1])"),
		'2030-01-01 00:00:00.1+00|4', 'a call that waited for idgen_accept_clock() has the new worker ID');
	draw(2000);

	$node->set_clock('2030-01-01 00:00:00.05');
	is($node->error_of('SELECT idgen_accept_clock(); SELECT idgen_portable.configure(sequence_bits => 16)'), '',
		'a clock can be accepted a second time, and 16 sequence bits set after that');
	is($node->status('worker_id'), 1, 'the worker ID that overlaps the used ones is passed over');
	$node->set_clock('2030-01-01 00:00:00.06');
	draw(10);
	$node->set_clock('2030-01-01 00:00:00.055');
	like($node->error_of('SELECT idgen_accept_clock()'), qr/ID001.*every worker ID/, 'idgen_accept_clock() refuses when no worker ID is left');
	$node->set_clock('2030-01-01 00:00:00.1');
	draw(5000);
	is(duplicates(@issued), 0, 'no ID was made twice');
};

subtest 'settings' => sub {
	like($node->error_of("SELECT idgen_portable.configure($_)"), qr/22023/, "configure($_) is refused")
	  for 'sequence_bits => 7', 'sequence_bits => 17', q{max_clock_wait => '-1 ms'}, q{max_clock_wait => '11 s'}, q{max_clock_lead => '2 h'};

	$session->query_safe('PREPARE decode AS SELECT sequence FROM idgen_parts(4095); EXECUTE decode');
	$node->as_owner('SELECT idgen_portable.configure(sequence_bits => 8)');
	is($session->query_safe('EXECUTE decode'), 255, 'a prepared statement follows the sequence bits');
};

subtest 'a standby' => sub {
	$node->set_clock('2030-01-01 00:00:01');
	my $last = $node->sql('INSERT INTO t VALUES (2); SELECT idgen_next()');
	my $standby = $node->copy('standby', has_streaming => 1);

	$standby->set_clock('2030-01-01 00:00:00.5');
	$standby->start;
	is($standby->status('state'), 'standby', 'idgen_status shows a standby as one');
	like($standby->error_of('SELECT idgen_next()'), qr/25006/, 'a standby makes no IDs');
	$standby->promote;
	like($standby->error_of('SELECT idgen_next()'), qr/ID002/, 'a promoted standby keeps the clock guard');
	$standby->set_clock('2030-01-01 00:00:01.001');
	is($standby->status('worker_id'), $node->status('worker_id') + 1, 'a promoted standby has another worker ID');
	cmp_ok($standby->next_id, '>', $last, "a promoted standby's IDs follow those of its primary");
};

$session->quit;
done_testing();
