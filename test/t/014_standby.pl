# The embedded registry with streaming replication.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Util qw(duplicates);
use Test::More;
use Time::HiRes qw(time);

my $primary = Idgen::Node->create('primary', conf => q{idgen.lease_wait = '1h'});
$primary->sql('CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next(), n int)');
my $standby = $primary->copy('standby', has_streaming => 1);
$standby->start;

$primary->append_conf('postgresql.conf', q{synchronous_standby_names = '*'});
$primary->reload;
$primary->wait_until(q{sync_state = 'sync' FROM pg_stat_replication});
$primary->sql('INSERT INTO t (n) SELECT generate_series(1, 10000)');

like($standby->error_of('SELECT idgen_next()'), qr/ID001.*standby.*HINT:  Promote it/s, 'a standby refuses');
is($standby->status('state'), 'standby', 'and its status says why');

$standby->stop;
my $load = Idgen::Load->start($primary);
my $renewals = $primary->status('renewals');
$primary->wait_for_status("renewals > $renewals");
$load->stop;
is_deeply([ $load->errors ], [], 'IDs flow while the synchronous standby is down');

my $offset = $primary->log_size;
my $worker = $primary->status('worker_id');
$primary->stop('fast');
ok($primary->log_contains(qr/released worker ID/, $offset), 'and a fast shutdown completes, releasing the lease');

$standby->start;
$standby->promote;
is($standby->sql('SELECT idgen_next() > max(id), count(*) FROM t'), 't|10000',
	'once promoted, its IDs are above every replicated row');
isnt($standby->status('worker_id'), $worker, 'on a worker ID of its own');

$standby->stop;

# Returns a stopped standby that will receive nothing more.
sub lagging_standby
{
	my ($server, $name) = @_;
	my $copy = $server->copy($name);

	$copy->set_standby_mode;
	return $copy;
}

subtest 'a standby that missed a restart, with its clock 3 s behind' => sub {
	my $old = Idgen::Node->create('old', fake_clock => 1, conf => 'idgen.sequence_bits = 16');
	$old->next_id;
	my $new = lagging_standby($old, 'new');
	$old->restart;
	my $load = Idgen::Load->start($old);
	my $worker = $old->status('worker_id');
	$old->crash;
	$load->stop;

	$new->set_clock('-3');
	$new->start;
	$new->promote;
	my @ids = $new->ids(1500);
	is($new->status('worker_id, registry_failures, clock_refusals'), (1 - $worker) . '|0|0', 'takes the other worker ID at once');
	is(duplicates($load->ids, @ids), 0, 'no duplicate');
	$new->stop;
};

subtest 'a standby with every row, and its clock 4 s behind' => sub {
	my $old = Idgen::Node->create('ahead', fake_clock => 1);
	my $new = $old->copy('behind', has_streaming => 1);
	$new->set_clock('-4');
	$new->start;
	$old->sql('CREATE TABLE t AS SELECT idgen_next() AS id');
	$old->wait_for_catchup($new);
	$old->crash;

	$new->promote;
	is($new->sql('SELECT idgen_next() > max(id) FROM t'), 't', 'goes on above them');
	$new->stop;
};

subtest 'a standby of a primary whose IDs lead the clock' => sub {
	my $old = Idgen::Node->create('leading', fake_clock => 1);
	my $new = $old->copy('following', has_streaming => 1);
	$new->start;
	my $seconds = $old->sql('CREATE TABLE t AS SELECT idgen_next() AS id; SELECT extract(epoch FROM idgen_timestamp(id)) FROM t');
	my $set_back = sub { $_[0]->set_clock($seconds - 4.5 - time) };

	$old->wait_until('max(seen_ms) >= (SELECT id >> 22 FROM t) FROM idgen_registry.workers');
	$set_back->($old);
	$old->sql('INSERT INTO t SELECT unnest(idgen_next_batch(20000))');
	$old->wait_for_catchup($new);
	$old->crash;

	$set_back->($new);
	$new->promote;
	is($new->sql('SELECT idgen_next() > max(id) FROM t'), 't', 'goes on above them, though the last commit is older');
	$new->stop;
};

subtest 'a server that finds its own record in another bank' => sub {
	my $node = Idgen::Node->create('resized', conf => 'idgen.sequence_bits = 16');

	$node->next_id;
	$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 12');
	$node->restart;
	is($node->sql(q{SELECT idgen_timestamp(idgen_next()) < clock_timestamp() + '100 ms'}), 't', 'does not start ahead of its clock');
	$node->stop;
};

subtest 'two copies of a server, on one worker ID and one clock' => sub {
	my $original = Idgen::Node->create('original', fake_clock => 1, conf => 'idgen.sequence_bits = 15');
	my $copy = $original->copy('copy');
	my @ids;

	$copy->start;
	$_->wait_for_status(q{state = 'ready'}) for $original, $copy;
	my @sessions = map { $_->background_psql('postgres') } $original, $copy;
	is($copy->status('worker_id'), $original->status('worker_id'), 'the worker IDs match');
	for my $step (1 .. 200)
	{
		$_->set_clock(sprintf '2040-01-01 00:00:00.%03d', 4 * $step) for $original, $copy;
		push @ids, map { $_->query_safe('SELECT idgen_next()') } @sessions;
	}
	cmp_ok(duplicates(@ids), '<', 3, 'yet IDs of the same millisecond seldom do');
	cmp_ok(scalar(grep { $_ % 4 == 3 } @ids), '>', 50, 'and id % 4 spreads them');
	$_->quit for @sessions;
	$_->stop for $original, $copy;
};

subtest 'four generations at work together, on one frozen clock' => sub {
	my @servers = Idgen::Node->create('generation0', fake_clock => 1, conf => 'idgen.sequence_bits = 15');

	for my $generation (1 .. 3)
	{
		push @servers, lagging_standby($servers[-1], "generation$generation");

		# Another's history file makes the new timeline skip a number.
		my $timeline = $servers[-2]->sql('SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)');
		$servers[-1]->append_conf(sprintf('pg_wal/%08X.history', hex($timeline) + 1), "1\t0/1000000\tanother standby");
		$servers[-1]->append_conf('postgresql.conf', 'recovery_target_timeline = current');
		$servers[-1]->start;
		$servers[-1]->promote;
	}
	is($servers[-1]->sql('SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)'), '00000007', 'timelines skipped');

	my $time = $servers[0]->sql(q{SELECT now()::timestamp + '1 min'});
	$_->wait_for_status(q{state = 'ready'}) for @servers;
	$_->set_clock($time) for @servers;
	is(duplicates(map { $_->ids(1000) } @servers), 0, 'no duplicate');
};

done_testing();
