# A shared registry as its operators and its callers see it.
use strict;
use warnings FATAL => 'all';

use Idgen::Registry;
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}', sequence_bits => 16, lease => '1 min', grace => '0'});
my $now = 'floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1577836800000';
my $claim = "idgen_registry.claim(1577836800000, 16, $now, 'it''s a host', 42)";

sub error_as
{
	my ($role, $sql) = @_;
	return $registry->error_of("SET ROLE $role; $sql", 'registry');
}

sub as_generator
{
	my ($sql) = @_;
	return $registry->safe_psql('registry', $sql, extra_params => [ '-U', 'generator' ]);
}

is( $registry->operate('SELECT format_version, datacenters, lease, grace, worker_ids, in_use FROM idgen_registry.status'),
	'3|{1}|00:01:00|00:00:00|2|0', 'an owner who is no superuser set it up');

subtest 'bad input' => sub {
	like(error_as('owner', "SELECT idgen_registry.$_->[0]"), $_->[1], $_->[0])
	  for [ q{init('{2}')}, qr/already initialized/ ],
	  map({ [ "add_datacenters($_)", qr/22023.*between 0 and 31/ ] } q{'{32}'}, q{'{-1}'}, q{'{}'}, q{'{1,NULL}'}, 'NULL'),
	  [ q{configure(lease => '10 ms')}, qr/22023: lease must be between/ ],
	  [ q{configure(grace => '-1 s')}, qr/22023: grace must be between/ ],
	  [ 'configure(sequence_bits => 17)', qr/22023.*between 8 and 16/ ];
	like($registry->error_of(slurp_file('build/idgen-registry.sql'), 'registry'), qr/already has a schema/, 'a second install');
	is($registry->operate('SELECT count(*) FROM idgen_registry.workers'), 2, 'loses nothing');
};

subtest 'the role of the generators' => sub {
	like(error_as('generator', $_), qr/42501/, $_)
	  for map({ "TABLE idgen_registry.$_" } qw(workers settings leases)),
	  map({ "SELECT idgen_registry.$_" } 'lift_quarantine()', q{add_datacenters('{9}')}, 'change_sequence_bits(16, 8)', 'free_worker(2)', q{reserve('me')});
};

subtest 'claim, renew, release' => sub {
	my $session = $registry->background_psql('registry', extra_params => [ '-U', 'generator' ]);
	my ($worker, $token, $floor, $ceiling) =
	  split /[|]/, $session->query_safe("SELECT worker_id, token, floor_ms, ceiling_ms FROM $claim");
	my $renew = "SELECT outcome FROM idgen_registry.renew($worker, '$token', $now, $ceiling, 1, 1)";
	my $leases = 'SELECT host, pid, connected FROM idgen_registry.leases';

	is($ceiling - $floor, 10_000, 'a new lease lasts 10 s');
	is($session->query_safe($renew), 'ok', 'renewed') for 1 .. 2;
	is($registry->operate($leases), "it's a host|42|t", 'the view shows the holder');
	is(as_generator($renew =~ s/'$token'/gen_random_uuid()/r), 'lost', 'another token renews nothing');
	is(as_generator("SELECT outcome FROM idgen_registry.release($worker, gen_random_uuid(), 0, 1, 1)"), 'lost', 'nor releases');
	like(error_as('owner', 'SELECT idgen_registry.configure(sequence_bits => 12)'), qr/55006/, 'the sequence bits are fixed meanwhile');

	$session->query_safe("SELECT idgen_registry.release($worker, '$token', $floor + 1, 2, 2)");
	is($registry->operate(q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'}), 0, 'the lock did not stack');
	is($session->query_safe($renew), 'copied', 'a released lease stays so');
	$session->quit;

	$registry->operate('SELECT idgen_registry.configure(sequence_bits => 15)');
	is($registry->operate("SELECT string_agg(worker_id::text, ',' ORDER BY worker_id) FROM idgen_registry.workers WHERE ceiling_ms = $floor + 1"),
		join(',', 2 * $worker, 2 * $worker + 1), 'new sequence bits inherit the ceilings');
	$registry->operate('SELECT idgen_registry.configure(sequence_bits => 16)');
};

subtest 'quarantine by hand' => sub {
	$registry->operate('SELECT idgen_registry.start_quarantine()');
	like(as_generator("SELECT detail FROM $claim"), qr/in quarantine for another \d+/, 'refuses claims');
	is($registry->operate(q{SELECT quarantined_until > now() + '30 s' FROM idgen_registry.status}), 't', 'shows');
	$registry->operate('SELECT idgen_registry.lift_quarantine()');
	is(as_generator("SELECT outcome FROM $claim"), 'ok', 'and can be lifted');
};

subtest 'a dump restored over the registry' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$registry->add_registry('restored', q{'{1}', sequence_bits => 16});
	system_or_bail('pg_dump', '--clean', '-f', $dump, $registry->connstr('restored'));
	is($registry->operate("SELECT outcome FROM $claim", 'restored'), 'ok', 'loses a claim');
	$registry->safe_psql('restored', slurp_file($dump));
	is($registry->operate("SELECT outcome FROM $claim", 'restored'), 'quarantined', 'and so starts a quarantine');
	like($registry->error_of('SET session_replication_role = replica; SELECT idgen_registry.lift_quarantine()', 'restored'),
		qr/55000/, 'a session whose changes would be dropped is refused');
};

subtest 'a full registry' => sub {
	$registry->operate("SELECT $claim");
	like(as_generator("SELECT outcome, detail FROM $claim"), qr/^full[|]all 2 worker IDs are taken; .*comes free/, 'says so');
	$registry->operate(q{SELECT idgen_registry.add_datacenters('{1, 7}')});
	is(as_generator("SELECT worker_id >> 1 FROM $claim"), 7, 'until it is given another datacenter');
};

subtest '1,100 cycles of claim and kill' => sub {
	$registry->add_registry('cycles', q{'{0,1,2,3}', lease => '1 s', grace => '0'});
	$registry->operate('CREATE TABLE leases AS SELECT * FROM unnest(NULL::idgen_registry.reply[])', 'cycles');

	# Each transaction has its own connection, which ends without a release.
	local @ENV{qw(PGDATABASE PGUSER)} = qw(cycles owner);
	$registry->pgbench(
		'--no-vacuum --connect --client=4 --transactions=275',
		0, [qr{processed: 1100/1100}], [qr/^$/], 'pgbench',
		{
			cycle => "DO \$\$ DECLARE r idgen_registry.reply; BEGIN LOOP
			              r := idgen_registry.claim(1577836800000, 12, $now, '', 0);
			              EXIT WHEN r.outcome = 'ok'; COMMIT; PERFORM pg_sleep(0.02);
			          END LOOP; INSERT INTO leases SELECT (r).*; END \$\$"
		});
	is($registry->operate('SELECT count(*), count(DISTINCT worker_id) <= 128 FROM leases', 'cycles'), '1100|t', 'worker IDs are reused');
	is( $registry->operate(
			'SELECT count(*) FROM leases a JOIN leases b ON a.worker_id = b.worker_id AND a.token <> b.token
			 WHERE a.floor_ms < b.ceiling_ms AND b.floor_ms < a.ceiling_ms', 'cycles'),
		0, 'and no two leases overlap');
};

done_testing();
