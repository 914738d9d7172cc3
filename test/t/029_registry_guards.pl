# A shared registry against faulty generators, copies, and unusual hosts.
use strict;
use warnings FATAL => 'all';

use Idgen::Process;
use Idgen::Registry;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'}, fake_clock => 1);
my $now = 'idgen_registry.clock_ms(1577836800000)';
my $claim = "idgen_registry.claim(1577836800000, 12, $now, 'host', 42)";

sub claim
{
	my ($database) = @_;
	return split /[|]/, $registry->operate("SELECT worker_id, quote_literal(token), ceiling_ms FROM $claim", $database);
}

sub outcome
{
	my ($call, $database) = @_;
	return $registry->operate("SELECT outcome FROM idgen_registry.$call", $database);
}

sub warnings_of
{
	my ($sql, $database) = @_;
	return ($registry->psql($database, $sql, extra_params => [ '-U', 'owner' ], on_error_die => 1))[2];
}

sub new_database
{
	my ($database, $setup) = @_;

	$registry->sql("CREATE DATABASE $database OWNER owner");
	$registry->safe_psql($database, $setup);
	return $registry->operate(slurp_file('build/idgen-registry.sql'), $database);
}

subtest 'two running copies of one lease' => sub {
	my $copies = Idgen::Process->start([ 'build/copies', $registry->add_registry('copied', q{'{2}', lease => '6 s'}) ]);
	my ($loser, $worker) = wait_for('a copy to stop',
		sub { join ' ', $copies->output =~ /^(\w+): another running copy .* worker ID (\d+), so some IDs may have been made twice/m }) =~ /\w+/g;
	my $winner = $loser eq 'first' ? 'second' : 'first';

	wait_for('both to renew', sub { $copies->output =~ /^$loser: leased.*^$loser: renewed.*^$winner: renewed/ms });
	$copies->finish('KILL');
	unlike($copies->output, qr/^$loser: (?:renewed|leased|released) worker ID $worker\b/m, 'one stops at its first renewal, and claims anew');
	unlike($copies->output, qr/^$winner: (?!renewed worker ID $worker$)/m, 'the other goes on');
	is($registry->operate('SELECT copy_worker_id, copy_detected_at IS NOT NULL FROM idgen_registry.status', 'copied'),
		"$worker|t", "the registry's status says so");
};

subtest 'requests that only look like a copy, and copies that do not' => sub {
	my ($worker, $token, $ceiling) = claim();
	my $detected = 'SELECT copy_worker_id FROM idgen_registry.status';
	my $renew = sub { outcome("renew($worker, $token, $now + $_[2], $ceiling, $_[0], $_[1])") };

	is($renew->($_, 100 + $_, 0), 'ok', "renewal $_") for 1, 1 .. 5;
	$renew->(1, 101, -20_000);
	is($registry->operate($detected), '', "the holder's own request, long delayed, raises no alarm");
	is(outcome("release($worker, $token, 0, 4, 999)"), 'copied', 'a copy cannot release');
	is($renew->(2, 999, -60_000), 'copied', 'a copy with the clock of its snapshot is stopped');
	is($registry->operate($detected), $worker, 'and reported');
	is($renew->(5, 105, 0), 'ok', 'while the holder goes on');
	is(join(' ', map { $renew->(@$_, -60_000) } [ 6, 106 ], [ 6, 106 ]), 'skewed skewed', 'a wrong clock alone is no copy');
	is(outcome($_), 'mismatch', 'a request with no counter is refused') for "renew($worker, $token, $now, $ceiling)", "release($worker, $token, 0)";
	is($renew->(6, 998, -60_000), 'copied', 'two copies that both have a wrong clock are told apart');
	is($renew->(6, 106, -60_000), 'copied', 'and the one that came first stops too, since it may be behind');
	is(outcome("release($worker, $token, 0, 6, 106)"), 'ok', 'the holder releases');
	is($renew->(6, 999, 0), 'copied', 'and a copy is still told to stop');

	my $next_token = $registry->operate(
		"SELECT quote_literal(r.token) FROM idgen_registry.start_lease(idgen_registry.read_settings(), $worker, 0, 1, 'next', 1) r");
	is($renew->(6, 997, 0), 'copied', 'also once the worker ID is leased again');
	is(outcome("renew($worker, $next_token, $now - 60000, 1, 1, 1)"), 'skewed', 'which does not stop its next holder');
};

subtest 'a generator that asks for too much' => sub {
	my ($worker, $token, $ceiling) = claim();

	like($registry->error_of("SELECT idgen_registry.$_", 'registry'), qr/22023.*beyond any lease/, 'is refused')
	  for "renew($worker, $token, $now, 1::bigint << 62, 1, 1)", "release($worker, $token, 1::bigint << 62, 1, 1)",
	  "renew($worker, $token, $now, $now + 3600000, 1, 1)";
	is(outcome("renew($worker, $token, $now, $ceiling, 1, 1)"), 'ok', 'and keeps its lease');

	$registry->operate("UPDATE idgen_registry.workers SET ceiling_ms = 1::bigint << 62 WHERE worker_id = $worker");
	is($registry->operate("SELECT count(*) FROM idgen_registry.leases WHERE worker_id = $worker"), 1, 'a ceiling that format 1 let through is listed');
	is($registry->operate("SELECT idgen_registry.free_worker($worker) - now() BETWEEN '15 min' AND '16 min'"), 't', 'and can be freed');
};

subtest 'freeing a worker ID' => sub {
	my ($worker, $token, $ceiling) = claim();

	is($registry->operate("SELECT idgen_registry.free_worker($worker) >= idgen_registry.time_of($ceiling, 1577836800000)"),
		't', 'leaves the holder what it was granted');
	is(outcome("renew($worker, $token, $now, $ceiling, 1, 1)"), 'lost', 'but no more');
	like($registry->error_of('SELECT idgen_registry.free_worker(5000)', 'registry'), qr/22023.*no worker ID 5000/, 'an unknown one');
};

subtest 'a reservation' => sub {
	$registry->add_registry('reserving', q{'{5}'});
	my $worker = $registry->operate(q{SELECT worker_id FROM idgen_registry.reserve('laptop')}, 'reserving');

	like($registry->error_of("SELECT idgen_registry.reserve('other', $worker)", 'reserving'), qr/55006.*is taken/, 'is exclusive');
	$registry->operate(
		'UPDATE idgen_registry.workers SET reserved = false, token_hash = NULL, ceiling_ms = -1; SELECT idgen_registry.start_quarantine()',
		'reserving');
	is($registry->operate("SELECT worker_id FROM idgen_registry.reserve('laptop', $worker)", 'reserving'),
		$worker, 'and can be put back during a quarantine');
};

subtest '100 handles in turn' => sub {
	is( $registry->operate(
			"SELECT count(*) FROM generate_series(1, 100) n, idgen_registry.claim(1577836800000, 12, $now + 0 * n, 'host', 42) c,
			        idgen_registry.release(c.worker_id, c.token, c.floor_ms, 1, 1) r, pg_sleep(0.002 + 0 * n) WHERE r.outcome = 'ok'"),
		100, 'a clean release needs no grace period');
};

subtest 'a quarantine is as long as the loss' => sub {
	my $left = q{SELECT round(extract(epoch FROM quarantined_until - now())), held FROM idgen_registry.status};

	$registry->add_registry('lossy', q{'{3}'});
	my $fail_over = sub {
		$registry->operate(q{UPDATE idgen_registry.settings SET lineage = 'another'}, 'lossy');
		return $registry->operate("SELECT FROM $claim; $left", 'lossy');
	};
	my $set_clock = sub { $registry->set_clock($registry->sql("SELECT timestamp '2030-01-01' + interval '$_[0] s'")) };

	$set_clock->(0);
	claim('lossy');
	$set_clock->(3);
	is($fail_over->(), '15|1', '3 s lost: 15 s, and the live lease is held');
	$set_clock->(43);
	is($fail_over->(), '45|1', '40 s lost: 45 s');
	$set_clock->(4000);
	is($fail_over->(), '905|1', 'an hour lost: no more than a lease');
	$set_clock->(9000);
	outcome("claim(1577836800000, 12, $now, 'host', 42, dry_run => true)", 'lossy');
	$set_clock->(9020);
	is($fail_over->(), '25|0', 'a registry that is only watched loses little too');
	$registry->set_clock(0);
};

subtest 'holders that are killed and replaced' => sub {
	my $set_clock = sub { $registry->set_clock($registry->sql("SELECT timestamp '2030-01-01' + interval '$_[0] s'")) };
	my $add = sub { $registry->operate("INSERT INTO holders SELECT c.* FROM generate_series(1, $_[0]) n, idgen_registry.claim(1577836800000, 12, $now + 0 * n, 'host', n) c RETURNING outcome", 'rolling') };
	my $renew = sub {
		$registry->operate("UPDATE holders h SET ceiling_ms = (idgen_registry.renew(h.worker_id, token, $now, ceiling_ms, 1, 1)).ceiling_ms;
		                    SELECT max(ceiling_ms - $now) / 1000 FROM holders", 'rolling');
	};
	my $start = sub {
		$registry->operate('TRUNCATE holders; UPDATE idgen_registry.workers SET ceiling_ms = -1, token_hash = NULL', 'rolling');
		$add->($_[0]);
		$registry->operate('UPDATE idgen_registry.workers SET claimed_ms = claimed_ms - 300000, floor_ms = floor_ms - 300000', 'rolling');
		return $renew->();
	};

	$registry->add_registry('rolling', q{'{8}'});
	$registry->operate('CREATE TABLE holders OF idgen_registry.reply', 'rolling');
	$set_clock->(0);
	is($start->(20), 60, '20 holders of 32 worker IDs, five minutes old, get terms of a minute');
	my @outcomes;
	for my $step (1 .. 20)
	{
		$set_clock->(6 * $step);
		$registry->operate('DELETE FROM holders WHERE token = (SELECT token FROM holders ORDER BY floor_ms LIMIT 1)', 'rolling');
		push @outcomes, $add->(1);
		$renew->();
	}
	is("@outcomes", join(' ', ('ok') x 20), 'so all can be replaced, one every 6 s');

	is($start->(16), 900, '16 holders get the whole lease');
	$registry->operate('TRUNCATE holders', 'rolling');
	$set_clock->(130);
	$add->(16);
	like($registry->operate("SELECT detail FROM $claim", 'rolling'), qr/comes free in 895[.]001 s/, 'a full registry tells when the first dead lease ends');
	$registry->set_clock(0);
};

subtest 'functions planted in the search path' => sub {
	new_database('planted', <<'SQL');
CREATE FUNCTION public.format(text, bigint) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$;
CREATE FUNCTION public.format(text, bigint, bigint) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$;
CREATE FUNCTION public.to_timestamp(numeric) RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$;
SQL
	like(warnings_of(q{SELECT idgen_registry.init('{0}', 16)}, 'planted'), qr/datacenter 0 is also used by every embedded registry/, 'datacenter 0 draws a warning');
	like(warnings_of(q{SELECT idgen_registry.add_datacenters('{31}')}, 'planted'), qr/datacenter 31 is also used by idgen_backfill_id/, 'and so does 31');
	is( $registry->operate(
			"SELECT string_agg(DISTINCT outcome, ' ') FROM generate_series(0, 5) n,
			        idgen_registry.claim(1577836800000 + (n = 0)::int, 16, $now, 'host', 42);
			 SELECT count(*) FROM idgen_registry.leases", 'planted'),
		"full mismatch ok\n4", 'they are not called');
	is( $registry->safe_psql(
			'planted', q{SELECT count(*) FROM pg_depend d JOIN pg_proc p ON p.oid = d.refobjid
			             WHERE d.refclassid = 'pg_proc'::regclass AND p.pronamespace = 'public'::regnamespace}),
		0, 'nor bound');
};

subtest 'a role that holds every advisory lock' => sub {
	$registry->add_registry('locked', q{'{6}'});
	$registry->sql('CREATE ROLE stranger LOGIN');
	my $stranger = $registry->background_psql('locked', extra_params => [ '-U', 'stranger' ]);

	$stranger->query_safe(q{SELECT pg_advisory_lock(x'69646765'::int, w) FROM generate_series(0, 1023) w;
	                        SELECT pg_advisory_lock(x'69646766'::int, hashtext('host42'))});
	my ($worker, $token, $ceiling) = claim('locked');
	is($worker >> 5, 6, 'stops no claim');
	is(outcome("renew($worker, $token, $now, $ceiling, 1, 1)", 'locked'), 'ok', 'nor a renewal');
	like($registry->operate(q{SELECT worker_id FROM idgen_registry.reserve('laptop')}, 'locked'), qr/^\d+$/, 'nor a reservation');
	$stranger->quit;
};

subtest 'default privileges' => sub {
	my $upgrade = slurp_file('build/idgen-registry-upgrade.sql');
	my $rights = <<'SQL';
SELECT string_agg(name, ' ' ORDER BY name) FROM (
    SELECT relname FROM pg_class
    WHERE relnamespace = 'idgen_registry'::regnamespace AND has_table_privilege('anon', oid, 'SELECT, UPDATE, TRIGGER')
    UNION SELECT proname FROM pg_proc
    WHERE pronamespace = 'idgen_registry'::regnamespace AND prosqlbody IS NULL AND has_function_privilege('anon', oid, 'EXECUTE')
    UNION SELECT p FROM unnest('{USAGE,CREATE}'::name[]) p WHERE has_schema_privilege('anon', 'idgen_registry', p)) rights (name)
SQL

	new_database('generous', join ';', 'CREATE ROLE anon',
		map { "ALTER DEFAULT PRIVILEGES FOR ROLE owner, CURRENT_USER GRANT ALL ON $_ TO anon, PUBLIC" } qw(TABLES FUNCTIONS SCHEMAS));
	is($registry->operate($rights, 'generous'), '', 'give nothing on a new registry');

	$registry->operate(join(';', map { "GRANT ALL ON $_ idgen_registry TO anon" } 'SCHEMA', 'ALL TABLES IN SCHEMA', 'ALL FUNCTIONS IN SCHEMA'), 'generous');
	like(warnings_of($upgrade, 'generous'), qr/anon can still lease.*HINT:.*REVOKE/s, 'an upgrade names a role that had them');
	is($registry->operate($rights, 'generous'), 'USAGE claim release renew', 'and leaves it only what a generator needs');

	$registry->safe_psql('generous', 'DROP SCHEMA idgen_registry CASCADE; CREATE EXTENSION idgen_registry');
	is($registry->safe_psql('generous', $rights), '', 'nor do they open an embedded registry');
};

subtest 'a superuser upgrades the registry of another owner' => sub {
	my $trap = q{LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$};

	$registry->add_registry('trapped', q{'{7}'});
	$registry->operate("CREATE OR REPLACE FUNCTION idgen_registry.format_version() RETURNS int $trap", 'trapped');
	is($registry->error_of(slurp_file('build/idgen-registry-upgrade.sql'), 'trapped'), '', "and runs none of that owner's code");

	$registry->safe_psql('trapped', 'CREATE FUNCTION idgen_registry.seconds(int) RETURNS text RETURN 1::text');
	like($registry->error_of(slurp_file('build/idgen-registry-upgrade.sql'), 'trapped'), qr/42501.*does not belong/, "another role's function there is refused");
};

subtest 'a provider that withholds the WAL functions' => sub {
	new_database('withheld', 'REVOKE ALL ON FUNCTION pg_current_wal_lsn, pg_walfile_name, pg_control_system FROM PUBLIC');
	like(warnings_of(q{SELECT idgen_registry.init('{4}')}, 'withheld'),
		qr/cannot detect a failover or a point-in-time restore.*start_quarantine/s, 'init says what it cannot detect');
	my ($worker, $token, $ceiling) = claim('withheld');
	is(outcome("renew($worker, $token, $now, $ceiling, 1, 1)", 'withheld'), 'ok', 'leases work');
	is($registry->operate('SELECT detects_failover FROM idgen_registry.status', 'withheld'), 'f', 'the status says so too');
};

done_testing();
