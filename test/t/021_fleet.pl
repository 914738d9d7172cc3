# Several servers on one shared registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates);
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '3 s', grace => '0'});
my $first = Idgen::Node->create('first');

subtest 'from the embedded registry to a shared one' => sub {
	my $load = Idgen::Load->start($first);

	$first->write_registries($registry);
	$first->reload;
	$first->wait_for_status(q{scope = 'fleet' AND state = 'ready'});
	$load->wait_for_ids;
	$load->stop;
	is_deeply([ $load->errors ], [], 'takes a reload, and no call fails');
	ok(ascending($load->ids), 'IDs stay in order');
	is($first->status('registry, datacenter, clock_skew'), $registry->label . '|1|00:00:00', 'the status shows it');
	is($first->error_of('DROP EXTENSION idgen_registry'), '', 'the embedded one can go');
};

subtest 'clones of one base backup, and a standby' => sub {
	my @copies = ($first->copy('clone1'), $first->copy('clone2'), $first->copy('standby', has_streaming => 1));
	$_->start for @copies;
	my @loads = map { Idgen::Load->start($_) } $first, @copies;

	is(duplicates(map { $_->status('worker_id') } $first, @copies), 0, 'distinct worker IDs');
	$copies[2]->promote;
	$_->wait_for_ids for @loads;
	$_->stop for @loads;
	is_deeply([ map { $_->errors } @loads ], [], 'no failed call, promotion included');
	is(duplicates(map { $_->ids } @loads), 0, 'no duplicate');
	$_->stop for @copies;
};

subtest 'a frozen keeper loses its worker ID to another server' => sub {
	my $small = $registry->add_registry('small', q{'{2}', lease => '3 s', grace => '0'});

	# With one worker ID, the second server can only take the first one's.
	$registry->operate('DELETE FROM idgen_registry.workers WHERE worker_id > 64', 'small');
	$first->append_conf('postgresql.conf', 'idgen.lease_wait = 0');
	$first->write_registries($small);
	$first->reload;
	$first->wait_for_status('worker_id = 64');

	my $load = Idgen::Load->start($first);
	my $keeper = $first->keeper_pid;
	kill 'STOP', $keeper;
	$registry->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'small' AND usename = 'generator'});
	my $ceiling = $registry->operate('SELECT ceiling_ms FROM idgen_registry.workers', 'small');

	my $heir = Idgen::Node->create('heir', registries => [$small], conf => q{idgen.lease_wait = '3min'});
	my @inherited = $heir->ids(5000);
	kill 'CONT', $keeper;
	$first->wait_for_status(q{last_error LIKE '%all 1 worker IDs are taken%'});
	$load->stop;

	is($heir->status('worker_id'), 64, 'the same worker ID');
	cmp_ok(($load->ids)[-1] >> 22, '<=', $ceiling, 'the first stopped at its ceiling');
	cmp_ok($inherited[0] >> 22, '>', $ceiling, 'the second starts above it');
	like($first->error_of('SELECT idgen_next()'), qr/ID001.*none comes free until its holder stops.*HINT:.*add_datacenters/s, 'the first says why it waits');

	$heir->stop;
	$first->wait_for_status(q{state = 'ready'});
	is(duplicates($load->ids, @inherited, $first->ids(5000)), 0, 'no duplicate');
};

subtest 'a silent holder frees its advisory lock' => sub {
	my $locks = q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'};
	my $keeper = $first->keeper_pid;

	is($registry->sql($locks), 1, 'held');
	kill 'STOP', $keeper;
	ok($registry->wait_until("($locks) = 0"), 'freed with the connection still open');
	kill 'CONT', $keeper;
};

subtest 'a server that is its own registry' => sub {
	$registry->write_registries($registry);
	$registry->append_conf('postgresql.conf', q{shared_preload_libraries = 'idgen'});
	$registry->restart;
	$registry->sql('CREATE EXTENSION idgen');
	ok(ascending($registry->ids(10)), 'makes IDs');
	ok($registry->log_contains(qr/WARNING:  idgen: every registry .* own cluster\n.*DETAIL.*\n.*HINT:.*second registry/), 'with a warning');
	ok(!$first->log_contains(qr/own cluster/), 'that other servers do not give');
	$registry->restart;
	is($registry->sql('SELECT datacenter FROM idgen_parts(idgen_next())'), 1, 'and restarts');
};

done_testing();
