# Moving between registries, and life without any.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates);
use Test::More;

my $home = Idgen::Registry->create('home', q{'{2}', lease => '6 s'});
my $away = Idgen::Registry->create('away', q{'{1}', lease => '6 s'});
my $node = Idgen::Node->create('node', registries => [ $home, $away ], fake_clock => 1);
my @received;

sub wait_for_registry
{
	my ($registry) = @_;
	return $node->wait_for_status(sprintf q{registry = '%s'}, $registry->label);
}

subtest 'home is lost, and comes back' => sub {
	my $load = Idgen::Load->start($node);

	wait_for_registry($home);
	my $claims = $node->status('claims');
	my $offset = $node->log_size;
	$home->crash;
	wait_for_registry($away);
	like($node->status('last_error'), qr/\Q@{[ $home->label ]}\E/, 'the status names the lost registry');
	ok($node->log_contains(qr/could not renew.*runs out in [\d.]+ s.*leased worker ID/s, $offset), 'the log warned in time');

	$home->start;
	wait_for_registry($home);
	$load->wait_for_ids;
	$load->stop;
	is_deeply([ $load->errors ], [], 'no failed call');
	ok(ascending($load->ids), 'no step back');
	is($node->status("lease_refusals, claims - $claims"), '0|2', 'one move each way');
	$node->wait_for_log(qr/released worker ID/, $offset);
	is($away->operate('SELECT count(*) FROM idgen_registry.leases'), 0, 'the borrowed worker ID is handed back');
	push @received, $load->ids;
};

subtest 'home accepts connections and never answers' => sub {
	my $load = Idgen::Load->start($node);

	$home->freeze;
	$node->wait_for_status(q{last_error LIKE '%timed out%'});
	is($node->error_of('CREATE DATABASE doomed; DROP DATABASE doomed'), '', 'DROP DATABASE is not held up');
	wait_for_registry($away);
	$load->stop;
	is_deeply([ $load->errors ], [], 'the next registry takes over with no failed call');

	$away->freeze;
	ok($node->stop('fast'), 'a fast shutdown is not held up');
	$away->thaw;
	$node->start;
	push @received, $load->ids, $node->next_id;
	is($node->status('registry'), $away->label, 'nor is a cold start');
	$home->thaw;
};

subtest 'home is in quarantine' => sub {
	$home->operate(q{SELECT idgen_registry.start_quarantine('1 h')});
	$node->restart;
	push @received, $node->next_id;
	like($node->status('registry, last_error'), qr/^\Q@{[ $away->label ]}\E[|].*quarantine/, 'the next one is used');
	$node->write_registries($home);
	$node->restart;
	$node->wait_for_status(q{last_error LIKE '%quarantine%'});
	like($node->error_of('SET idgen.lease_wait = 0; SELECT idgen_next()'),
		qr/ID001.*quarantine for another \d+.*HINT:.*second registry.*lift_quarantine/s, 'alone, it gives the time left and the ways out');
	$node->write_registries($home, $away);
	$node->restart;
	$node->wait_for_status(q{state = 'ready'});
	$home->operate('SELECT idgen_registry.lift_quarantine()');
};

subtest 'every registry is down' => sub {
	$home->stop;
	$away->stop;
	push @received, $node->next_id;
	is($node->status('state'), 'ready', 'IDs flow on the lease');

	$node->wait_for_status(q{state = 'no_lease'});
	like($node->error_of('SET idgen.lease_wait = 0; SELECT idgen_next()'),
		qr/ID001.*\nDETAIL:  Last error: registry .*; registry .*\nHINT/, 'then ID001, with each cause');

	$node->stop;
	$node->set_clock('-3');
	$node->start;
	like($node->error_of(q{SET idgen.lease_wait = '1s'; SELECT idgen_next()}), qr/ID001/, 'as after a restart with the clock back');

	$away->start;
	$node->wait_for_status(q{state = 'ready'});
	push @received, $node->ids(5000);
	is($node->status(q{clock_skew BETWEEN '-3 s' AND '-1 s'}), 't', 'service returns with a registry, and shows the skew');
};

is(duplicates(@received), 0, 'no duplicate in all that');

done_testing();
