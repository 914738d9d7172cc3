# Servers that are set up wrongly, or unusually.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(ascending);
use IPC::Run;
use Test::More;

# A call that waited for a lease would outlast the test.
my $node = Idgen::Node->create('setup', conf => q{idgen.lease_wait = '1h'});

sub restart_with
{
	my ($conf) = @_;

	$node->append_conf('postgresql.conf', $conf);
	return $node->restart;
}

sub refuses
{
	my ($name, $pattern) = @_;

	like($node->error_of('SELECT idgen_next()'), $pattern, "$name: idgen_next() fails, with the cause and the cure");
	is($node->sql('SELECT idgen_timestamp(0), (idgen_parts(4097)).worker_id'),
		'2020-01-01 00:00:00+00|1', "$name: decoding works");
	return;
}

restart_with(q{shared_preload_libraries = ''});
refuses('no preload', qr/55000.*shared_preload_libraries.*HINT:  Add idgen/s);
like($node->error_of("SELECT $_"), qr/55000/, "without the preload, SELECT $_ is refused")
  for '* FROM idgen_status', 'idgen_next_batch(1)', 'idgen_last()', 'idgen_accept_clock()';

restart_with("shared_preload_libraries = 'idgen'\nmax_worker_processes = 1\nidgen.lease_wait = 0");
refuses('no worker slot', qr/ID001.*worker slot.*HINT:.*max_worker_processes/s);

restart_with("max_worker_processes = 8\nidgen.lease_wait = '1h'\nidgen.database = 'Not Yet'");
refuses('no database', qr/ID001.*"Not Yet".*does not exist.*HINT:.*idgen.database/s);
like($node->status('state, last_error'), qr/^no_lease.*Not Yet/, 'idgen_status names a missing idgen.database');
$node->sql('CREATE DATABASE "Not Yet"');
like($node->next_id, qr/^\d+$/, 'IDs flow once the missing database is created');

$node->sql('ALTER DATABASE "Not Yet" ALLOW_CONNECTIONS false');
$node->restart;
refuses('a closed database', qr/ID001.*"Not Yet".*does not accept connections.*HINT:.*ALLOW_CONNECTIONS true/s);
$node->sql('ALTER DATABASE "Not Yet" ALLOW_CONNECTIONS true');
like($node->next_id, qr/^\d+$/, 'IDs flow once the closed database accepts connections');

restart_with("idgen.require_shared = on\nidgen.registy = 'host=/nowhere'");
refuses('a misspelled idgen.registry', qr/ID001.*require_shared.*lists no registry.*HINT:.*spelling/s);
is($node->status('state, worker_id'), 'no_lease|', 'with require_shared, a misspelled idgen.registry gives no embedded lease');
$node->adjust_conf('postgresql.conf', 'idgen.registy', undef);
restart_with('idgen.require_shared = off');
$node->next_id;
$node->append_conf('postgresql.conf', 'idgen.require_shared = on');
$node->reload;
ok($node->wait_for_status(q{state = 'no_lease' AND last_error LIKE '%require_shared%'}), 'a reload ends an embedded lease');
$node->append_conf('postgresql.conf', 'idgen.require_shared = off');

$node->stop;
IPC::Run::run([ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
	\"SELECT idgen_next()\nSELECT idgen_timestamp(0)\n", '>&', \my $output);
like($output, qr/single-user mode.*HINT.*2020-01-01 00:00:00/s, 'single-user mode makes no ID, and still decodes');
$node->start;

for my $libraries ('idgen, pg_stat_statements', 'pg_stat_statements, idgen')
{
	restart_with("shared_preload_libraries = '$libraries'");
	$node->sql('CREATE EXTENSION IF NOT EXISTS pg_stat_statements; SELECT pg_stat_statements_reset()');
	ok(ascending($node->ids(10)), "IDs rise with $libraries preloaded");
	is($node->sql(q{SELECT calls FROM pg_stat_statements WHERE query LIKE 'SELECT idgen_next()%'}),
		1, "pg_stat_statements counts a call with $libraries preloaded");
}

$node->sql(
	join '', 'CREATE DATABASE hostile; CREATE ROLE weak;',
	map { "ALTER DATABASE hostile SET $_;" } 'default_transaction_read_only = on',
	'default_transaction_isolation = serializable', q{search_path = ''},
	'statement_timeout = 1', 'session_replication_role = replica', 'role = weak');
$node->append_conf('postgresql.conf', 'idgen.database = hostile');
$node->reload;
$node->wait_for_status(q{claims = 2 AND state = 'ready'});
$node->next_id;
$node->wait_for_status('renewals > 0');
is($node->sql(q{SELECT datname FROM pg_stat_activity WHERE backend_type = 'idgen lease keeper'}),
	'hostile', 'a reload moves the embedded registry');
is($node->status('registry_failures'), 0, 'the defaults of its database do not reach the embedded registry');

done_testing();
