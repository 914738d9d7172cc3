# A registry on streaming replication.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(duplicates);
use Test::More;

# Two worker IDs, so that a claim that is forgotten is sure to be made again.
my $bits = 'idgen.sequence_bits = 16';
my $primary = Idgen::Registry->create('primary', q{'{1}', sequence_bits => 16, lease => '20 s', grace => '0'});
my $standby = $primary->copy('standby', has_streaming => 1);
$standby->start;

my $both = sprintf 'host=%s,%s port=%d,%d dbname=registry user=generator',
  $standby->host, $primary->host, $standby->port, $primary->port;
my %options = (registries => [$both], conf => "$bits\nidgen.lease_wait = '3min'");
my $settled = Idgen::Node->create('settled', %options);
my $forgotten = Idgen::Node->prepare('forgotten', %options);
my $newcomer = Idgen::Node->prepare('newcomer', %options);

subtest 'a commit that the synchronous standby has not confirmed' => sub {
	$settled->wait_for_status('renewals > 0');
	$primary->wait_for_catchup($standby);
	$standby->stop;
	$primary->append_conf('postgresql.conf', "synchronous_standby_names = '*'\nsynchronous_commit = off");
	$primary->reload;

	my $waiting = q{FROM pg_stat_activity WHERE wait_event = 'SyncRep'};
	$primary->wait_until("count(*) > 0 $waiting");
	my $renewals = $settled->status('renewals');
	$primary->wait_until("bool_or(pg_cancel_backend(pid)) $waiting");
	$settled->wait_for_status('registry_failures > 0');
	is($settled->status('renewals'), $renewals, 'is no renewal, even when its wait is cancelled');

	$primary->append_conf('postgresql.conf', q{synchronous_standby_names = ''});
	$primary->reload;
	$settled->wait_for_status("renewals > $renewals");
};

subtest 'claims that wait for the synchronous standby' => sub {
	my $spare = $primary->add_registry('spare', q{'{2}'});

	$primary->append_conf('postgresql.conf', q{synchronous_standby_names = '*'});
	$primary->reload;
	my $hopeful = Idgen::Node->create('hopeful', registries => [$spare]);
	$hopeful->wait_for_status(q{last_error LIKE '%lock timeout%'});
	is($primary->sql(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND datname = 'spare'}),
		1, 'do not pile up');
	$hopeful->stop;

	$primary->append_conf('postgresql.conf', q{synchronous_standby_names = ''});
	$primary->reload;
	my $renewals = $settled->status('renewals');
	$settled->wait_for_status("renewals > $renewals");
};

subtest 'failover to a standby that missed a claim' => sub {
	$standby->start;
	$primary->wait_for_catchup($standby);
	$standby->stop;

	$forgotten->start;
	$forgotten->sql('CREATE EXTENSION idgen');
	$forgotten->wait_for_status(q{state = 'ready'});
	my @loads = map { Idgen::Load->start($_) } $settled, $forgotten;
	my $claims = $settled->status('claims');

	# Cut off with its lease, it goes on making IDs that the registry knows nothing of.
	my $keeper = $forgotten->keeper_pid;
	kill 'STOP', $keeper;
	my $worker = $forgotten->status('worker_id');
	$primary->wait_until(q{count(*) = 0 FROM pg_stat_activity WHERE usename = 'generator' AND state <> 'idle'});
	my ($floor, $ceiling) = split /[|]/,
	  $primary->operate("SELECT floor_ms, ceiling_ms FROM idgen_registry.workers WHERE worker_id = $worker");
	$primary->crash;
	$standby->start;
	$standby->promote;
	cmp_ok($standby->operate("SELECT ceiling_ms FROM idgen_registry.workers WHERE worker_id = $worker"),
		'<', $floor, 'the claim is lost');

	$newcomer->start;
	$newcomer->sql('CREATE EXTENSION idgen');
	my @ids = $newcomer->ids(5000);
	ok($newcomer->log_contains(qr/in quarantine/), 'a newcomer meets the quarantine');
	is($newcomer->status('worker_id'), $worker, 'then gets the same worker ID');
	cmp_ok($ids[0] >> 22, '>', $ceiling, 'above the lost lease');
	is($settled->status('claims'), $claims, 'while a known holder renewed throughout');

	kill 'CONT', $keeper;
	$forgotten->stop;
	$_->stop for @loads;
	is_deeply([ $loads[0]->errors ], [], 'with no failed call');
	is(duplicates(@ids, map { $_->ids } @loads), 0, 'no duplicate');
};

subtest 'the quarantine can be turned off' => sub {
	$_->stop for $newcomer, $settled;
	$standby->operate('SELECT idgen_registry.configure(auto_quarantine => false)');
	my $heir = $standby->copy('heir', has_streaming => 1);
	$heir->start;
	$newcomer->write_registries($standby, $heir);
	my $offset = $newcomer->log_size;
	$newcomer->start;
	$newcomer->wait_for_status(q{state = 'ready'});

	$standby->stop;
	$heir->promote;
	ok($newcomer->wait_for_status(sprintf q{registry = '%s'}, $heir->label), 'claims follow a failover between two entries');
	ok(!$newcomer->log_contains(qr/quarantine/, $offset), 'at once');
};

done_testing();
