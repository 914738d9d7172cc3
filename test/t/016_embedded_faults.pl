# Ordinary work, and bad days, in the database that holds the embedded registry.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Idgen::Load;
use Idgen::Node;
use Idgen::Util qw(ascending wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = PostgreSQL::Test::Utils::tempdir();
local @ENV{qw(LD_PRELOAD IDGEN_STALL_FILE)} = (abs_path('build/fake_fsync.so'), "$directory/stall");

my $node = Idgen::Node->create('node', fake_clock => 1, conf => "fsync = on\nsynchronous_commit = off");
my $clock = 0;
my $no_wait = 'SET idgen.lease_wait = 0; SELECT idgen_next()';

# The registry is in "home", so that a restore there leaves our view alone.
sub move_registry
{
	my ($database, $setup) = @_;

	$node->sql("CREATE DATABASE $database");
	$node->safe_psql($database, $setup);
	$node->append_conf('postgresql.conf', "idgen.database = $database");
	return $node->restart;
}

sub let_pass
{
	my ($seconds) = @_;
	return $node->set_clock($clock += $seconds);
}

# Sends SQL that may block, and returns its session.
sub begin_in_home
{
	my ($sql) = @_;
	my $session = $node->background_psql('home');

	$session->query_until(qr/sent/, "\\echo sent\n$sql;\n");
	return $session;
}

# On a new lease: starts a fault, and draws IDs through a minute of it.
sub survives_a_minute
{
	my ($start, $sign) = @_;

	$node->restart;
	my $load = Idgen::Load->start($node);
	let_pass(20);
	my @sessions = $start->();
	$node->wait_until($sign);
	for (1 .. 3)
	{
		let_pass(20);
		$load->wait_for_ids;
	}
	$load->stop;
	is_deeply([ $load->errors ], [], 'no failed call in a minute');
	return @sessions;
}

sub recovers
{
	my $before = $node->status('renewals');

	$node->wait_until("renewals > $before + 1 FROM idgen_status, idgen_next()");
	return is(
		$node->safe_psql('home', 'SELECT worker_id FROM idgen_registry.leases WHERE connected') . '|1',
		$node->status('worker_id, claims'), 'afterwards the registry has the same lease');
}

my $failing = 'registry_failures > 0 FROM idgen_status';
move_registry('home', 'CREATE TABLE orders (id bigint)');

subtest 'LOCK TABLE' => sub {
	my $offset = $node->log_size;
	my ($locker) = survives_a_minute(sub { begin_in_home('BEGIN; LOCK TABLE idgen_registry.workers IN SHARE MODE') }, $failing);
	my $pid = $locker->query_safe('SELECT pg_backend_pid()');
	my $cause = qr/55P03.*Process $pid holds a lock on idgen_registry.workers in mode ShareLock/;

	let_pass($node->status('floor(extract(epoch FROM lease_remaining))') - 30) if $node->status(q{lease_remaining > '30 s'}) eq 't';
	ok($node->wait_for_log(qr/runs out in.*$cause/, $offset), 'a lease that runs low names the table and the blocker');
	let_pass(60);
	like($node->error_of($no_wait), qr/ID001.*\nDETAIL:.*$cause.*\nHINT:.*pg_terminate_backend/, 'and so does the refusal');
	$locker->quit;
	$node->wait_for_status(q{state = 'ready'});
	recovers();
};

subtest 'VACUUM FULL behind a reader' => sub {
	my @sessions = survives_a_minute(
		sub {
			my $reader = $node->background_psql('home');

			$reader->query_safe('BEGIN; TABLE idgen_registry.status');
			return $reader, begin_in_home('VACUUM FULL idgen_registry.workers');
		},
		$failing);

	like($node->status('last_error'), qr/waits for a lock on idgen_registry.workers .* behind process \d+/, 'the status names both');
	$_->quit for @sessions;
	recovers();
};

subtest 'pg_restore --clean in one transaction' => sub {
	system_or_bail(qw(pg_dump -Fc -f), "$directory/dump", $node->connstr('home'));
	system_or_bail(qw(pg_restore --clean -f), "$directory/dump.sql", "$directory/dump");
	my ($restore) = survives_a_minute(sub { begin_in_home("BEGIN;\n\\i $directory/dump.sql\nSELECT") }, $failing);

	$restore->query_safe('COMMIT');
	$restore->quit;
	recovers();
};

subtest 'a stalled disk' => sub {
	my $stalled = q{wait_event ILIKE 'WALSync' OR wait_event = 'WALWrite' FROM pg_stat_activity WHERE backend_type = 'idgen lease keeper'};

	survives_a_minute(sub { append_to_file("$directory/stall", '') }, $stalled);
	let_pass(120);
	like($node->error_of('SELECT idgen_next()'), qr/ID001.*stalled for \d+ s, with wait event WAL.*HINT:.*disk/si, 'at last a refusal, with the true cause');
	unlink "$directory/stall";
	$node->wait_for_status(q{state = 'ready'});
	recovers();
};

for my $damage (
	'TRUNCATE orders, idgen_registry.settings, idgen_registry.workers',
	'DELETE FROM idgen_registry.workers',
	'UPDATE idgen_registry.settings SET embedded = false',
	'DROP EXTENSION idgen_registry')
{
	subtest $damage => sub {
		$node->restart;
		my $before = $node->next_id;

		$node->safe_psql('home', "BEGIN; $damage; COMMIT");
		recovers();
		$node->safe_psql('home', "BEGIN; $damage; COMMIT");
		$node->restart;
		ok(ascending($before, $node->ids(2)), 'it mends itself at a start too');
	};
}

subtest 'more sequence bits after crashes' => sub {
	$node->next_id;
	$node->safe_psql('home', q{UPDATE idgen_registry.workers SET token_hash = 'x', seen_ms = 0, ceiling_ms = idgen_registry.clock_ms(1577836800000) + 80000000
	                           WHERE worker_id < 8 AND token_hash IS NULL});
	$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 13');
	$node->restart;
	like($node->sql(q{SET idgen.lease_wait = '30s'; SELECT idgen_next()}), qr/^\d+$/, 'do not wait for the old leases');
	$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 12');
	$node->restart;
	like($node->error_of(q{SELECT idgen_registry.init('{1}')}, 'home'), qr/embedded registry/, 'init refuses an embedded registry');
};

subtest 'an idle server' => sub {
	$node->next_id;
	let_pass(3600);
	$node->wait_for_status(q{lease_remaining > '3 h'});
	my $before = $node->sql('SELECT pg_snapshot_xmax(pg_current_snapshot())');

	# The keeper dates each round in this file.  A busy one records its time every 3 s.
	my $round_ms = sub { unpack 'q', slurp_file($node->data_dir . '/pg_stat_tmp/idgen') };
	my $first_ms = $round_ms->();
	wait_for('more rounds of the keeper', sub { $round_ms->() > $first_ms + 3000 });
	is($node->sql('SELECT pg_snapshot_xmax(pg_current_snapshot())'), $before, 'commits nothing');
};

my $trigger = <<'SQL';
CREATE TABLE ddl_log (tag text);
CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END';
CREATE FUNCTION refuse_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no DDL today'; END $$;
CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION log_ddl();
CREATE EVENT TRIGGER "Freeze" ON ddl_command_start EXECUTE FUNCTION refuse_ddl();
SQL

subtest 'event triggers' => sub {
	move_registry('audited', $trigger);
	ok(ascending($node->ids(2)), 'stop no ID');

	move_registry('always', $trigger . 'ALTER EVENT TRIGGER "Freeze" ENABLE ALWAYS');
	if ($node->pg_version < 17)
	{
		$node->wait_until($failing);
		like($node->error_of($no_wait), qr/ID001.*no DDL today.*P0001.*"Freeze".*HINT:  Disable/s, 'one that cannot be avoided is named');
		$node->safe_psql('always', 'ALTER EVENT TRIGGER "Freeze" DISABLE');
	}
	ok(ascending($node->ids(2)), 'IDs flow');
};

subtest "a schema in the registry's way" => sub {
	$node->append_conf('postgresql.conf', 'log_error_verbosity = verbose');
	move_registry('occupied', 'CREATE SCHEMA idgen_registry');
	$node->wait_until($failing);
	like($node->error_of($no_wait), qr/ID001.*already has a schema.*42P06.*needs that name.*\nHINT:.*rename the schema/s, 'the cause and the cure');
	ok($node->log_contains(qr/WARNING:  42P06: idgen:.*\n.*HINT:.*rename the schema/), 'the log keeps the SQLSTATE');
	$node->safe_psql('occupied', 'ALTER SCHEMA idgen_registry RENAME TO mine');
	ok(ascending($node->ids(2)), 'which is enough');
};

done_testing();
