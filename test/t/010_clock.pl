# The clock guard of one running server.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Util qw(ascending duplicates wait_for);
use Test::More;

my $node = Idgen::Node->create('clock', fake_clock => 1, conf => 'idgen.max_clock_lead = 0');
my $year = 365 * 86_400;
my $alert = qr/WARNING:  idgen: system clock is [\d.]+ s behind the last ID/;
my @received;

sub draw
{
	push @received, $node->next_id;
	return $received[-1];
}

sub from_now
{
	my ($interval) = @_;
	return $node->sql("SELECT date_trunc('milliseconds', clock_timestamp()::timestamp + '$interval')");
}

sub plus
{
	my ($time, $interval) = @_;
	return $node->sql("SELECT timestamp '$time' + '$interval'");
}

sub time_of
{
	my ($id) = @_;
	return $node->sql("SELECT idgen_timestamp($id)::timestamp");
}

# Starts a query that must block, and returns a function that gives its result.
sub start_waiting
{
	my ($sql, $counter) = @_;
	my $before = $node->status($counter);
	my $session = $node->background_psql('postgres');

	$session->query_until(qr/sent/, "\\echo sent\n$sql;\n\\echo done\n");
	$node->wait_for_status("$counter > $before + 20");
	return sub {
		my ($result) = $session->query_until(qr/done/, '') =~ /(\d+)/;
		$session->quit;
		return $result;
	};
}

subtest 'a step of 8 hours back, under load' => sub {
	my @loads = map { Idgen::Load->start($node) } 1 .. 2;
	my $offset = $node->log_size;

	$node->set_clock('-28800');
	for my $load (@loads)
	{
		wait_for('refusals', sub { (() = $load->errors) > 100 });
	}
	is($node->status(q{state, clock_behind > '7:59'}), 'clock_behind|t', 'the status shows it');

	# The step is the difference of two clocks, each read in whole milliseconds.
	$node->wait_for_log(qr/system clock stepped back by (?:28799[.]99|28800[.]00)/, $offset);

	$node->set_clock('+0');
	$_->wait_for_ids for @loads;
	$_->stop for @loads;
	$node->wait_for_log(qr/no longer behind/, $offset);
	is($node->count_in_log($alert, $offset), 1, 'one alert');
	is_deeply([ grep { !/ID002/ } map { $_->errors } @loads ], [], 'every refusal is ID002');
	ok(ascending($_->ids), 'IDs resume unaided, in order') for @loads;
	push @received, map { $_->ids } @loads;
};

subtest 'the clock reads T, T - 1 s, T' => sub {
	my $time = from_now('1 s');
	my $earlier = plus($time, '-1 s');

	$node->set_clock($time);
	my $first = draw();
	$node->set_clock($earlier);
	like($node->error_of('SELECT idgen_next()'), qr/ID002.*\nDETAIL:  The clock is 1.000 s behind.*\nHINT/, 'refused');
	$node->set_clock($time);
	is(draw(), $first + 1, 'the sequence goes on where it was');
};

subtest 'a small step back is waited out' => sub {
	my $time = time_of($received[-1]);

	$node->set_clock(plus($time, '-10 ms'));
	my $finish = start_waiting('SELECT idgen_next()', 'clock_waits');

	my $session = $node->background_psql('postgres', on_error_stop => 0);
	my $pid = $session->query('SELECT pg_backend_pid()');
	$session->query_until(qr/sent/, "\\echo sent\nSELECT idgen_next();\n\\echo :SQLSTATE\n");
	$node->wait_until("wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
	$node->sql("SELECT pg_cancel_backend($pid)");
	like($session->query_until(qr/\w{5}\n/, ''), qr/57014/, 'the wait can be cancelled');
	$session->quit;

	$node->set_clock($time);
	is($finish->(), $received[-1] + 1, 'and ends when the clock is back');
};

subtest 'a frozen millisecond that is used up' => sub {
	my $time = from_now('5 ms');
	my $next = plus($time, '1 ms');

	$node->set_clock($time);
	my $first = draw();
	my @batch = $node->ids(4095 - ($first & 4095));
	is(time_of($batch[-1]), $time, 'the sequence runs to 4,095');
	my $finish = start_waiting('SELECT idgen_next()', 'sequence_waits');
	$node->set_clock($next);
	push @received, @batch, $finish->();
	is(time_of($received[-1]), $next, 'one more waits for the next millisecond');
	is($received[-1] & 4095, 0, 'which starts at 0');
};

subtest 'a clock two hours fast on an idle server' => sub {
	my $offset = $node->log_size;
	my $longest = q{(SELECT max(expires_at) - now() FROM idgen_registry.leases)};

	$node->set_clock('+4');
	$node->restart;
	draw();
	$node->set_clock('+7200');
	$node->wait_until("$longest > '7 h'");
	$node->set_clock('+5');
	$node->wait_for_log(qr/stepped back by 719\d/, $offset);
	like(draw(), qr/^\d+$/, 'has no effect');
	ok($node->wait_until("$longest < '9 h'"), 'and the lease gives the two hours back');
	$node->restart;
	like(draw(), qr/^\d+$/, 'nor a time on record');
};

subtest 'steps back within the default lead' => sub {
	my $clock = 5;
	my $offset = $node->log_size;

	like($node->error_of(q{ALTER SYSTEM SET idgen.max_clock_lead = '61min'}), qr/22023/, 'at most an hour');
	$node->adjust_conf('postgresql.conf', 'idgen.max_clock_lead', undef);
	$node->restart;
	my @loads = map { Idgen::Load->start($node) } 1 .. 2;
	for my $step (0.02, 0.2, 1, 2)
	{
		$node->set_clock($clock -= $step);
		$_->wait_for_ids for @loads;
	}
	$_->stop for @loads;
	is_deeply([ map { $_->errors } @loads ], [], 'no failed call');
	ok(ascending($_->ids), 'IDs rise') for @loads;
	push @received, map { $_->ids } @loads;

	my $time = time_of(draw());
	$node->set_clock(plus($time, '-4 s'));
	push @received, my @ids = $node->ids(3 * 4096 - 1 - ($received[-1] & 4095));
	ok(ascending(@ids) && time_of($ids[-1]) eq plus($time, '2 ms'), 'they fill each millisecond before the next');
	is($node->status('state, clock_lead'), 'ready|00:00:04.002', 'the status shows the lead');
	ok($node->wait_for_log(qr/WARNING:  idgen: system clock is [\d.]+ s behind the last ID; IDs run ahead/, $offset), 'and the log');

	$node->restart;
	cmp_ok(draw(), '>', $ids[-1], 'a restart goes on ahead of the clock');
	$node->set_clock(plus($time, '-6 s'));
	like($node->error_of('SELECT idgen_next()'), qr/ID002.*HINT:.*idgen.max_clock_lead/s, 'a longer step is refused');

	$node->set_clock('+6');
	$node->restart;
};

subtest 'a year ahead for one call' => sub {
	my $offset = $node->log_size;

	draw();    # the keeper has seen the clock before the step
	$node->set_clock("+$year");
	my $future = draw();
	$node->set_clock('+10');
	like($node->error_of('SELECT idgen_next()'), qr/ID002.*HINT:.*idgen_accept_clock/s, 'refused, with the way out');
	$node->wait_for_log(qr/stepped forward by 3153\d{4}[.].*stepped back by 3153\d{4}[.]/s, $offset);

	$node->restart;
	like($node->error_of('SELECT idgen_next()'), qr/ID002/, 'a restart does not forget it');

	is($node->sql('SELECT idgen_accept_clock()'), 't', 'accepted');
	my $id = draw();
	is($node->sql("SELECT clock_timestamp() - idgen_timestamp($id) BETWEEN '0' AND '1 h'"), 't', 'true times again');
	is($node->sql("SELECT (idgen_parts($id)).worker_id <> (idgen_parts($future)).worker_id"), 't', 'on another worker ID');
};

subtest 'accepting a clock while the lease is held' => sub {
	$node->set_clock("+$year");
	draw();
	$node->set_clock('+20');
	is($node->sql('SELECT idgen_accept_clock()'), 't', 'accepted');
	my $id = draw();
	$node->restart;
	cmp_ok(draw(), '>', $id, 'and still so after a restart');
};

subtest 'many restarts with the clock a day ahead' => sub {
	$node->set_clock('+86400');
	for (1 .. 9)
	{
		$node->restart;
		draw();
	}
	$node->set_clock('+30');
	is($node->sql('SELECT idgen_accept_clock()'), 't', 'leave a worker ID to accept the clock on');
	is($node->sql('SELECT idgen_timestamp(' . draw() . ') <= clock_timestamp()'), 't', 'with true times');
};

subtest 'the ends of the range' => sub {
	$node->set_clock('2089-09-06 15:47:35.000');
	$node->wait_for_status(q{state = 'ready'});
	$node->set_clock('2089-09-06 15:47:35.551');
	is(time_of(draw()), '2089-09-06 15:47:35.551', 'the last millisecond');

	for my $time ('2089-09-06 15:47:35.552', '2019-12-31 23:59:59.999')
	{
		$node->set_clock($time);
		like($node->error_of('SELECT idgen_next()'), qr/ID003.*\nDETAIL:.*not \Q$time\E.*\nHINT/, $time);
		is($node->status('state'), 'clock_out_of_range', 'the status shows it');
	}
};

is(duplicates(@received), 0, 'no duplicate in all that');
is(scalar(grep { !/^\d+$/ } @received), 0, 'and no negative ID');

done_testing();
