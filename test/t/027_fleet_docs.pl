# The examples of docs/fleet.md, pasted as they stand.  Those for Citus and
# Patroni run in test/systems/citus and test/systems/patroni.
use strict;
use warnings FATAL => 'all';

use Idgen::Example qw(example);
use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('node');
my $settings = example('fleet', 'ini', qr/idgen[.]registry/);
my @registries = map { Idgen::Node->prepare("registry$_", conf => q{shared_preload_libraries = ''}) } 1 .. 2;

sub run_as_admin
{
	my ($registry, $pattern, $name) = @_;

	local @ENV{qw(PGHOST PGPORT PGUSER)} = ($registry->host, $registry->port, 'admin');
	return command_ok([ 'sh', '-ec', example('fleet', 'sh', $pattern) ], $name);
}

for my $datacenter (1 .. 2)
{
	my $registry = $registries[ $datacenter - 1 ];
	my $address = $registry->connstr;

	$registry->start;
	$registry->sql('CREATE ROLE admin LOGIN CREATEDB CREATEROLE');
	local @ENV{qw(DC PASSWORD)} = ($datacenter, q{it's secret});
	run_as_admin($registry, qr/createdb/, "datacenter $datacenter, with no superuser");
	$settings =~ s/host=registry$datacenter/$address/ or die 'the example has changed';
}

$node->append_conf('postgresql.conf', $settings);
$node->reload;
$node->wait_for_status(q{scope = 'fleet' AND datacenter = 1});
like($node->sql(example('fleet', 'sql', qr/idgen_status/)), qr/^ready[|]fleet[|]1[|]/, 'after a reload, the server leases from the nearest');
is($node->error_of('DROP EXTENSION idgen_registry; SELECT idgen_next()'), '', 'and needs its embedded registry no more');

my $nearest = $registries[0];
run_as_admin($nearest, qr/upgrade/, 'the upgrade does no harm to a current registry');

my $worker_id = $node->status('worker_id');
like($nearest->safe_psql('ids', example('fleet', 'sql', qr/free_worker/), extra_params => [ '-v', "worker_id=$worker_id" ]),
	qr/^\d{4}-\d\d-\d\d /, 'freeing a worker ID says when it comes free');
ok($node->wait_for_status("worker_id <> $worker_id"), 'and its holder claims another');

sub quarantined_for_a_lease
{
	my ($database) = @_;
	return $nearest->safe_psql($database, q{SELECT quarantined_until > now() + '14 min' FROM idgen_registry.status});
}

$nearest->safe_psql('ids', example('fleet', 'sql', qr/start_quarantine[(][)]/));
is(quarantined_for_a_lease('ids'), 't', 'a restored registry waits out the leases that it lost');

$nearest->sql('CREATE DATABASE replacement');
$nearest->safe_psql('replacement', "\\include build/idgen-registry.sql\n" . example('fleet', 'sql', qr/BEGIN/));
is(quarantined_for_a_lease('replacement'), 't', 'so does a replacement');
like($nearest->safe_psql('replacement', example('fleet', 'sql', qr/lost_worker_id/), extra_params => [ '-v', 'worker_id=40' ]),
	qr/^40[|]/, 'a lost reservation can be made again meanwhile');

done_testing();
