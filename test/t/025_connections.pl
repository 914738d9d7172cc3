# The ways of naming and reaching a registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::PgBouncer qw(start_pgbouncer);
use Idgen::Registry;
use Idgen::Util qw(duplicates wait_for);
use IO::Socket::INET;
use PostgreSQL::Test::Utils;
use Test::More;

my $secret = 'hunter2; secret';
my $directory = PostgreSQL::Test::Utils::tempdir();
system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost),
	'-keyout', "$directory/key", '-out', "$directory/cert");

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '3 s'},
	conf => "listen_addresses = '127.0.0.1'\nssl = on\nssl_cert_file = '$directory/cert'\nssl_key_file = '$directory/key'");
my $port = $registry->port;
$registry->sql("ALTER ROLE generator PASSWORD '$secret'");
unlink $registry->data_dir . '/pg_hba.conf';
$registry->append_conf('pg_hba.conf', "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256");
$registry->restart;

my $node = Idgen::Node->create('node', registries => [$registry]);
my $tcp = "host=localhost hostaddr=127.0.0.1 port=$port dbname=registry user=generator";

sub leases_through
{
	my ($name, $list) = @_;

	$node->wait_for_status(q{state = 'ready'});
	my $before = $node->status('claims');
	$node->write_registries($list);
	$node->reload;
	return ok($node->wait_for_status("claims > $before"), $name);
}

leases_through('TLS, with a password that holds a semicolon',
	"$tcp password='$secret' sslmode=verify-full sslrootcert=$directory/cert");
is($registry->sql(q{SELECT bool_or(ssl) FROM pg_stat_ssl}), 't', 'the session is encrypted');
unlike($node->sql(q{SET ROLE pg_monitor; SELECT s, i FROM pg_settings s, idgen_status i WHERE name = 'idgen.registry'}),
	qr/hunter2/, 'pg_monitor cannot see the password');
is($node->sql(q{SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
	SELECT scope FROM idgen_status}), "on\nfleet", 'parallel workers cope with the hidden value');

leases_through('a URI, in any case', "  PostgreSQL://generator:hunter2%3B%20secret\@127.0.0.1:$port/registry ;");

append_to_file("$directory/pgpass", "localhost:$port:registry:generator:$secret\n");
chmod 0600, "$directory/pgpass";
leases_through('a password file', "$tcp PassFile = $directory/pgpass");

my ($claims, $renewals) = split /[|]/, $node->status('claims, renewals');
$node->write_registries("$tcp password='$secret'");
$node->reload;
$node->wait_for_status("renewals > $renewals + 1");
is($node->status('claims'), $claims, 'a change of credentials keeps the lease');

my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 50) or die "could not listen: $!";
leases_through('a silent first host',
	sprintf 'host=127.0.0.1,%s port=%d,%d dbname=registry user=generator', $registry->host, $silent->sockport, $port);

subtest 'a malformed list' => sub {
	my $bad = $registry->conninfo . '; password=hunter2 prot=1';
	my $in_force = $node->sql('SHOW idgen.registry');

	like($node->error_of("ALTER SYSTEM SET idgen.registry = '$bad'"), qr/22023.*entry 2 .*keyword/, 'ALTER SYSTEM names the entry');
	my $offset = $node->log_size;
	$node->write_registries($bad);
	$node->reload;
	$node->wait_for_log(qr/entry 2 of the registry list/, $offset);
	is($node->sql('SHOW idgen.registry'), $in_force, 'after a reload the old one stays in force');
	$renewals = $node->status('renewals');
	$node->wait_for_status("renewals > $renewals");

	$node->restart;
	like($node->error_of('SELECT idgen_next()'), qr/ID001.*entry 2/s, 'at start it does not fall back on the embedded registry');
	$node->append_conf('postgresql.conf', "IDGEN.Registry = '$tcp password=hunter2wrong'");
	$node->reload;
	$node->wait_for_status(q{last_error LIKE '%password authentication failed%'});
	ok(!$node->log_contains(qr/hunter2/), 'and no password ever reached the log');
};

subtest 'defaults of the role' => sub {
	$registry->sql("ALTER ROLE generator SET $_")
	  for 'default_transaction_read_only = on', 'default_transaction_isolation = serializable', q{search_path = ''},
	  q{idle_session_timeout = '200ms'}, 'client_min_messages = error';
	$node->write_registries($registry);
	$node->restart;
	$node->wait_for_status('renewals >= 2');
	is($node->status('registry_failures'), 0, 'do not reach the lease');
	is($registry->operate(q{SELECT count(*) FROM pg_stat_activity WHERE query ~ '\w{8}-\w{4}-\w{4}-'}), 0, 'no token shows in any query');
	$registry->sql('ALTER ROLE generator RESET ALL');
};

subtest 'a registry that is slow on each new connection' => sub {
	my $slow = $registry->add_registry('slow', q{'{2}'});

	$registry->operate(<<'SQL', 'slow');
CREATE FUNCTION warm_up() RETURNS text LANGUAGE sql
RETURN CASE WHEN current_setting('test.warm', true) IS NULL THEN set_config('test.warm', pg_sleep(2.5)::text, false) END;
CREATE OR REPLACE FUNCTION idgen_registry.max_skew_ms() RETURNS bigint LANGUAGE sql
RETURN (SELECT 5000 FROM warm_up());
SQL
	my $offset = $node->log_size;
	leases_through('is given longer', $slow);
	ok($node->log_contains(qr/timed out waiting for an answer/, $offset), 'after a first timeout');
};

subtest 'PgBouncer in transaction mode' => sub {
	my $pooled = "host=$directory port=$port dbname=registry user=generator";

	my $pgbouncer = start_pgbouncer(
		directory => $directory, port => $port, user => 'generator',
		database => 'registry = ' . $registry->conninfo, setting => 'default_pool_size = 1');

	leases_through('leases', $pooled);
	my @nodes = ($node, map { Idgen::Node->create("pooled$_", registries => [$pooled]) } 1 .. 2);
	my @loads = map { Idgen::Load->start($_) } @nodes;
	$_->wait_for_status('renewals >= 2') for @nodes;
	is(duplicates(map { $_->status('worker_id') } @nodes), 0, 'distinct worker IDs through one session');
	is( (run_command([ qw(psql -XAtc), q{SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
		UNION ALL SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()}, $pooled ]))[0],
		"0\n0", 'an application on that session inherits no setting and no lock');
	$_->stop for @loads, @nodes;
	is(duplicates(map { $_->ids } @loads), 0, 'no duplicate');
	$pgbouncer->finish('TERM');
};

done_testing();
