# A fleet losing its registries, and a registry under a full fleet.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node combined_rate figure heading interleave median paired_ratio target);
use Idgen::Load;
use Idgen::Registry;
use Idgen::Util qw(seconds_now);
use List::Util qw(max);

my @registries = map { Idgen::Registry->create("registry$_", "'{$_}', lease => '10 s'", conf => 'fsync = on') } 1 .. 3;
my @nodes = map { bench_node("node$_", registries => [ @registries[ $_, ($_ + 1) % 3, ($_ + 2) % 3 ] ]) } 0 .. 2;
my $node = $nodes[0];

heading('Three datacenters, each with a server and a registry');
target('Fleet rate', combined_rate(18_000_000, @nodes), 'IDs/s', '>= 1000000');

my @loads = map { Idgen::Load->start($_) } @nodes;
$registries[0]->crash;
$node->wait_for_status('datacenter = 2');
target('Failed calls after losing a registry', scalar(map { $_->errors } @loads), '', '<= 0');

# The first server now depends on the second datacenter, which goes silent.
$loads[1]->stop;
$_->freeze for $registries[1], $nodes[1];
$node->wait_for_status('datacenter = 3');
$_->wait_for_ids for @loads[ 0, 2 ];
$_->stop for @loads[ 0, 2 ];
target('Failed calls after losing a datacenter too', scalar(map { $_->errors } @loads[ 0, 2 ]), '', '<= 0');
$_->thaw for $registries[1], $nodes[1];
$_->stop for @nodes[ 1, 2 ];

heading('Every registry down');
my (@margins_ms, @returns_s);
$registries[1]->stop;
for (1 .. 3)
{
	$node->wait_for_status(q{state = 'ready'});
	$registries[2]->stop;
	my $end = $node->status('clock_timestamp() + lease_remaining');
	my $load = Idgen::Load->launch($node, 'SET idgen.lease_wait = 0; SELECT idgen_next()');
	$node->wait_for_status(q{state = 'no_lease'});
	$load->stop;
	push @margins_ms, $node->sql(sprintf q{SELECT date_part('epoch', '%s' - idgen_timestamp(%d)) * 1000}, $end, ($load->ids)[-1]);

	my $started = seconds_now();
	$registries[2]->start;
	$node->next_id;
	push @returns_s, seconds_now() - $started;
}
figure('From the last ID, at one in 5 ms, to the end of the lease', max(@margins_ms), 'ms');
target('From starting a registry to an ID, worst of three', max(@returns_s), 's', '<= 5');

heading('Changing registry');
$_->start for @registries[ 0, 1 ];
$node->stop;
$registries[0]->freeze;
my $started = seconds_now();
$node->start;
$node->next_id;
target('Cold start with home silent, to the first ID', seconds_now() - $started, 's', '<= 5');
$registries[0]->thaw;

my $session = $node->background_psql('postgres');
my @pauses_ms;
for my $round (1 .. 20)
{
	$node->write_registries($registries[ $round % 2 ? 2 : 1 ]);
	$session->query_until(qr/sent/, "\\echo sent\nSELECT pg_reload_conf(), pause_at_change_ns('idgen_next');\n");
	push @pauses_ms, ($session->query_until(qr/t[|]\d+\n/, '') =~ /t[|](\d+)/)[0] / 1e6;
}
$session->quit;
figure('Pause at a change of lease, median of 20', median(@pauses_ms), 'ms');
target('Pause at a change of lease, longest', max(@pauses_ms), 'ms', '<= 5');
$node->stop;

heading('One registry, 1,024 worker IDs, 16 connections');
my $registry = $registries[0];
my $now = 'idgen_registry.clock_ms(1577836800000)';
my %datacenters = (small => 1, large => 32);

sub run_pgbench
{
	my ($database, $transactions, $script) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/script';

	PostgreSQL::Test::Utils::append_to_file($file, "$script;\n");
	my ($report, $errors) = PostgreSQL::Test::Utils::run_command(
		[ qw(pgbench -n -c 16 -j 2 -t), $transactions / 16, '-f', $file, $registry->connstr($database) ]);
	die $errors if $errors;
	return ($report =~ /^tps = ([\d.]+)/m)[0];
}

# Each connection renews its own share of the leases, and fails on any refusal.
# A lease's counter must rise, so the time in microseconds serves as one.
sub renew
{
	my ($database) = @_;
	my $each = 2 * $datacenters{$database};
	my $counter = q{(date_part('epoch', now()) * 1e6)::bigint};

	return sub {
		run_pgbench($database, 4096, "\\set n random(1, $each) + :client_id * $each\n"
			  . "SELECT 1 / (r.outcome = 'ok')::int FROM held h, idgen_registry.renew(worker_id, token, $now, $now + 1000, $counter) r WHERE n = :n");
	};
}

for my $database (sort keys %datacenters)
{
	$registry->add_registry($database, "ARRAY(SELECT generate_series(0, $datacenters{$database} - 1))");
	$registry->operate('CREATE TABLE held (n serial PRIMARY KEY, worker_id int, token uuid)', $database);
	my $rate = run_pgbench($database, 32 * $datacenters{$database},
		"INSERT INTO held (worker_id, token) SELECT worker_id, token FROM idgen_registry.claim(1577836800000, 12, $now, 'bench', :client_id)");
	figure('Claims at once', $rate, '/s') if $database eq 'large';
}
target('Distinct worker IDs', $registry->operate('SELECT count(DISTINCT worker_id) FROM held', 'large'), '', '>= 1024');

my $size = q{SELECT pg_total_relation_size('idgen_registry.workers') / 1024};
renew('large')->();
my $size_kb = $registry->operate($size, 'large');
my $rates = interleave(7, map { $_ => renew($_) } keys %datacenters);
figure('Renewals', median(@{ $rates->{large} }), '/s');
target('Cost of a renewal among 1,024 against among 32', paired_ratio($rates, qw(small large)), 'x', '<= 1.1');
figure('Size of the table', $size_kb, 'kB');
target('Its growth over 28,672 more renewals', $registry->operate($size, 'large') - $size_kb, 'kB', '<= 0');
