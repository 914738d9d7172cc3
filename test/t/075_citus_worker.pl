# A Citus worker hands out no ID of its embedded registry.  Citus is mocked by its
# setting, its two catalogs and its application_name; test/systems/citus has the real one.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Registry;
use Test::More;

my $refusal = qr/ID001: cannot make an ID: a Citus worker needs a shared registry/;
my $from_coordinator = q{SET application_name = 'citus_internal gpid=10000000042'; SELECT idgen_next()};
my $node = Idgen::Node->create('node', conf => "citus.version = 'mock'\nallow_system_table_mods = on");
my $force_parallel = $node->pg_version >= 16 ? 'debug_parallel_query' : 'force_parallel_mode';
my $session = $node->background_psql('postgres', on_error_stop => 0);

# Citus invalidates a catalog's relcache entry at each change, and so does GRANT.
sub change_catalogs
{
	my ($sql) = @_;
	return $node->sql("$sql; GRANT SELECT ON pg_dist_local_group, pg_dist_node TO PUBLIC");
}

sub state_after
{
	my ($sql) = @_;
	return $session->query("\\o /dev/null\n$sql;\n\\o\n\\echo :SQLSTATE") =~ s/\s.*//sr;
}

sub use_registries
{
	my @registries = @_;

	$node->write_registries(@registries);
	$node->reload;
	return $node->wait_until(sprintf q{(current_setting('idgen.registry') <> '')::int = %d}, scalar @registries);
}

is(state_after('SELECT idgen_next()'), '00000', 'a database without Citus makes IDs');

change_catalogs(
	'CREATE TABLE pg_catalog.pg_dist_local_group AS SELECT 0 AS groupid;
	 CREATE TABLE pg_catalog.pg_dist_node (nodeid int)');
is(state_after('SELECT idgen_next()'), '00000', 'so does a node outside any cluster');
like($node->error_of($from_coordinator), $refusal, 'but not for a coordinator that sends it no metadata');

change_catalogs('INSERT INTO pg_dist_node VALUES (1)');
is($node->error_of($from_coordinator), '', 'a coordinator makes IDs for its own shards');

change_catalogs('UPDATE pg_dist_local_group SET groupid = 1');
is(state_after('SELECT idgen_next()'), 'ID001', 'a session refuses as soon as its node is a worker');
like($node->error_of('SELECT idgen_next_batch(2)'), $refusal, 'batches are refused too');
like($node->error_of("SET $force_parallel = on; SELECT idgen_next()"), $refusal, 'and parallel queries');
is($node->status('lease_refusals'), 4, 'each refusal is counted');
like($node->status('state, last_error'), qr/^no_lease[|]This server is a Citus worker/, 'the status says why');

like($node->error_of('SELECT idgen_next()'), qr/^HINT: .*idgen[.]registry.*fleet[.]md/m, 'the hint points to the cure');

# The session has the new setting while the generator still has the old lease.
my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $worker_pid = $node->keeper_pid;
kill 'STOP', $worker_pid;
use_registries($registry);
like($node->error_of('SET idgen.lease_wait = 0; SELECT idgen_next()'), $refusal, 'the setting alone is not enough');
$session->query_until(qr/sent/, "SET idgen.lease_wait = '2min';\n\\echo sent\nSELECT (idgen_parts(idgen_next())).datacenter;\n");
$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'SELECT (idgen_parts%' AND wait_event_type = 'Extension')});
kill 'CONT', $worker_pid;
like($session->query_until(qr/\d\n/, ''), qr/^1$/m, 'a call waits for the shared lease');

# A running statement has the old setting while the generator has the new lease.
$session->query_until(
	qr/sent/, q{SET idgen.lease_wait = '4s';
	            \echo sent
	            DO $$ BEGIN WHILE (idgen_parts(idgen_next())).datacenter = 1 LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;
	           } . "\n");
$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
use_registries();
like($session->query('\echo :SQLSTATE'), qr/^ID001/, 'a reload the other way fails the statement, and leaks no ID');
$session->quit;

use_registries($registry->add_registry('zero', q{'{0}'}));
$node->wait_for_status(q{state = 'ready' AND scope = 'fleet'});
is($node->sql('SELECT (idgen_parts(idgen_next())).datacenter'), 0, 'a shared registry may own datacenter 0');

done_testing();
