# Declaring a policy, and what a run of maintenance creates, moves and reports.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of hold);
use Idgen::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my ($node, $edition);

sub status
{
	my ($table, $columns) = @_;
	return as_owner($node, "SELECT $columns FROM idgen_partitioning WHERE parent = '$table'::regclass");
}

sub declaring
{
	create_table($node, 'events');
	is( as_owner($node, q{SELECT idgen_set_partitioning('events', '1 day')}),
		join("\n", map { "events_2040_06_$_" } 15 .. 19),
		'the table and the step are enough, and the first partitions are returned');
	is(status('events', 'step, ahead, retain, time_zone, detach, last_run'), '1 day|4 days||UTC|f|', 'the view shows the defaults');
	is(as_owner($node, q{SELECT count(*) FROM idgen_set_partitioning('events', '1 day')}), 0, 'a second call makes nothing');

	as_owner(
		$node,
		q{SET IntervalStyle = sql_standard; SELECT idgen_set_partitioning('events', '1 month', '2 months', '1 year', 'Europe/Berlin');
		  ALTER TABLE events RENAME TO "It's 100%"; CREATE SCHEMA "Odd Place"; ALTER TABLE "It's 100%" SET SCHEMA "Odd Place"});
	my $table = q{"Odd Place"."It''s 100%"};
	is( $node->sql(qq{SELECT string_agg(to_char(to_time, 'MM-DD HH24'), ', ') FROM idgen_partitions('$table') WHERE to_time > '2040-06-20'}),
		'06-30 22, 07-31 22, 08-31 22', 'a new step and zone take over where the old partitions end');
	is(status($table, 'step, retain'), '1 mon|1 year', 'the policy follows a rename');
	as_owner($node, qq{DROP TABLE events_2040_08; CALL idgen_maintain()});
	is($node->sql(q{SELECT to_regclass('"Odd Place"."It''s 100%_2040_08"') IS NOT NULL}), 't', 'and so do new partitions');

	as_owner($node, q{CREATE TABLE archive (LIKE "Odd Place"."It's 100%" INCLUDING ALL) PARTITION BY RANGE (id)});
	is(status('archive', 'count(*)'), 0, 'a copy of the definition has no policy');

	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $policies = 'SELECT parent, step, ahead, retain, time_zone, detach FROM idgen_partitioning';
	$node->sql('CREATE DATABASE restored');
	system_or_bail('pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres'));
	system_or_bail('pg_restore', '--exit-on-error', '-d', $node->connstr('restored'), $dump);
	is($node->safe_psql('restored', "CALL idgen_maintain(); $policies"), $node->sql($policies), 'it survives dump and restore');

	is(as_owner($node, qq{SELECT idgen_unset_partitioning('$table'); SELECT idgen_unset_partitioning('$table')}), "t\nf", 'it can be unset');
	is($node->sql(qq{SELECT count(*) FROM idgen_partitions('$table')}), 8, 'which keeps the partitions');
	as_owner($node, qq{SELECT idgen_set_partitioning('archive', '1 day'); DROP TABLE archive; CALL idgen_maintain()});
	return is($node->sql('SELECT count(*) FROM idgen_partitioning'), 0, 'and it goes with its table');
}

sub bad_input
{
	create_table($node, 'good');
	$node->sql(
		q{CREATE TABLE plain (id bigint); ALTER TABLE plain OWNER TO owner; CREATE TABLE theirs (id bigint) PARTITION BY RANGE (id);
		  CREATE SCHEMA closed; GRANT USAGE ON SCHEMA closed TO owner;
		  CREATE TABLE closed.t (id bigint) PARTITION BY RANGE (id); ALTER TABLE closed.t OWNER TO owner});

	for my $case (
		[ q{'good', NULL}, qr/22004/ ],
		[ q{'good', '1 day', detach => NULL}, qr/22004/ ],
		[ q{'plain', '1 day'}, qr/42809: public.plain is not partitioned/ ],
		[ q{'theirs', '1 day'}, qr/42501: must be owner/ ],
		[ q{'closed.t', '1 day'}, qr/42501: role owner cannot create partitions in schema closed/ ],
		[ q{'good', '1 month 1 day'}, qr/22023: step/ ],
		[ q{'good', '1 day', ahead => '0'}, qr/22023: ahead/ ],
		[ q{'good', '1 hour', ahead => '1001 hours'}, qr/22023: ahead/ ],
		[ q{'good', '1 day', retain => '0'}, qr/22023: retain/ ],
		[ q{'good', '1 day', retain => '-30 days'}, qr/22023: retain/ ],
		[ q{'good', '1 day', time_zone => 'Mars/Olympus_Mons'}, qr/22023: time zone/ ])
	{
		like(error_as_owner($node, "SELECT idgen_set_partitioning($case->[0])"), $case->[1], "($case->[0]) is refused");
	}
	is($node->sql(q{SELECT count(*) FROM idgen_partitions('good') UNION SELECT count(*) FROM idgen_partitioning}), 0, 'and nothing is made');

	like(error_as_owner($node, $_->[0]), $_->[1], "$_->[0] is refused")
	  for (
		[ q{CALL idgen_maintain('good')}, qr/55000: table public.good has no partitioning policy/ ],
		[ q{CALL idgen_maintain('theirs')}, qr/42501: must be owner/ ],
		[ q{CALL idgen_maintain(dry_run => NULL)}, qr/22004/ ],
		[ q{CALL idgen_maintain(lock_wait => '0')}, qr/22023: lock_wait/ ],
		[ q{CALL idgen_maintain(retry_for => '-1 s')}, qr/22023: retry_for/ ],
		[ q{BEGIN; CALL idgen_maintain()}, qr/2D000: idgen_maintain cannot run inside a transaction.*autocommit/s ]);
	return;
}

sub gaps_and_headroom
{
	create_table($node, 'gappy', days => [ -5, -3 ], policy => q{ahead => '3 days'});
	as_owner($node, 'DROP TABLE gappy_2040_06_17');
	is(status('gappy', q{date_trunc('hour', headroom), default_rows}), '1 day 11:00:00|', 'headroom ends at the first gap');
	as_owner($node, 'ALTER TABLE gappy DETACH PARTITION gappy_2040_06_15');
	is(status('gappy', 'headroom'), '00:00:00', 'and is zero without a partition for today');

	my $before = days_of($node, 'gappy');
	is( as_owner($node, q{SELECT string_agg(action || ' ' || partition, ', ') FROM idgen_maintenance_plan('gappy')}),
		join(', ', map { "create public.gappy_2040_06_$_" } qw(15_2 17 14 13 11)),
		'the plan has the present first, then the future, then the past');
	like(($node->psql('postgres', q{CALL idgen_maintain('gappy', dry_run => true)}))[2],
		qr/NOTICE:  gappy: create: public.gappy_2040_06_17$/m, 'a dry run lists it');
	is(days_of($node, 'gappy'), $before, 'and does nothing');

	as_owner($node, 'CALL idgen_maintain()');
	is(days_of($node, 'gappy'), join(' ', -5 .. 3), 'a run fills every gap, and without "retain" drops nothing');
	return is(status('gappy', q{date_trunc('hour', headroom), last_run > now() - interval '1 minute', last_error}),
		'3 days 11:00:00|t|', 'and is on record');
}

sub inherited_settings
{
	my $settings = q{
		SELECT DISTINCT c.relreplident, c.reloptions, toast.reloptions, a.attstattarget,
		       ARRAY(SELECT o FROM unnest(a.attoptions) o WHERE o NOT LIKE 'pg_attver=%'),
		       (SELECT indkey FROM pg_index WHERE indrelid = c.oid AND indisreplident)
		FROM idgen_partitions('tuned') p JOIN pg_class c ON c.oid = partition JOIN pg_class toast ON toast.oid = c.reltoastrelid
		     JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.oid, 'note')
		WHERE from_time > '2040-06-14'};
	my $expected = 'i|{fillfactor=70,autovacuum_enabled=off}|{autovacuum_enabled=off}|500|{n_distinct=5}|3 1';

	create_table($node, 'tuned', columns => 'tenant int NOT NULL DEFAULT 1', days => [-1]);
	as_owner(
		$node,
		q{CREATE UNIQUE INDEX by_tenant ON tuned (tenant, id);
		  ALTER TABLE ONLY tuned REPLICA IDENTITY USING INDEX by_tenant, ALTER note SET STATISTICS 500;
		  ALTER TABLE tuned_2040_06_14 SET (fillfactor = 70, autovacuum_enabled = off, toast.autovacuum_enabled = off),
		                               ALTER note SET (n_distinct = 5);
		  SELECT idgen_create_partitions('tuned', '1 day', now(), now() + '1 day')});
	is($node->sql($settings), $expected, 'idgen_create_partitions passes on replica identity, storage options and statistics');
	as_owner($node, q{SELECT idgen_set_partitioning('tuned', '1 day'); DROP TABLE tuned_2040_06_19; CALL idgen_maintain('tuned')});
	return is($node->sql($settings), $expected, 'and so does a policy');
}

sub moving_rows
{
	my $definitions = q{
		SELECT conname, convalidated, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint') FROM pg_constraint
		WHERE contype = 'f' AND conparentid = 0 ORDER BY 1;
		SELECT DISTINCT tgname, tgenabled FROM pg_trigger WHERE tgname LIKE 'audit%' ORDER BY 1};
	my $rows = 'TABLE orders ORDER BY id; TABLE lines ORDER BY 1; TABLE remarks ORDER BY 1; TABLE audit';

	create_table(
		$node, 'orders',
		columns => 'gone int, n int GENERATED ALWAYS AS IDENTITY, size int GENERATED ALWAYS AS (length(note)) STORED,
		            follows bigint REFERENCES orders ON DELETE CASCADE',
		days => [-9],
		default => 1);
	as_owner(
		$node,
		q{ALTER TABLE orders DROP gone;
		  CREATE TABLE lines (id bigint REFERENCES orders ON DELETE CASCADE);
		  CREATE TABLE remarks (id bigint CONSTRAINT about REFERENCES orders ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED);
		  COMMENT ON CONSTRAINT about ON remarks IS 'it''s kept';
		  INSERT INTO orders (id, note) SELECT id_on(day, n), 'x' || n FROM unnest('{-20, -2, 0, 400}'::int[]) day, generate_series(1, 50) n;
		  INSERT INTO orders (id, follows) VALUES (7, NULL), (id_on(-1), id_on(-2, 1));
		  INSERT INTO lines SELECT id FROM orders; INSERT INTO remarks SELECT id FROM orders;
		  CREATE TABLE audit (event text);
		  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (TG_OP); RETURN NULL; END';
		  CREATE TRIGGER audit_before BEFORE INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION audit();
		  CREATE TRIGGER audit_after AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION audit();
		  ALTER TABLE orders ENABLE ALWAYS TRIGGER audit_after;
		  SELECT idgen_set_partitioning('orders', '1 day', ahead => '2 days')});
	my ($rows_before, $definitions_before) = map { $node->sql($_) } $rows, $definitions;

	is(status('orders', 'default_rows'), 202, 'the view counts the rows in the default partition');
	is(as_owner($node, q{SELECT count(*) FROM idgen_maintenance_plan('orders') WHERE action = 'move rows'}), 4, 'the plan lists the moves');
	$node->sql(q{CALL idgen_maintain('orders')});
	is(days_of($node, 'orders'), join(' ', -20, -9 .. 2), 'after missed runs, every partition is made');
	is($node->sql($rows), $rows_before, 'every row is as it was: no cascade and no trigger has fired');
	is($node->sql($definitions), $definitions_before, 'foreign keys and triggers are as they were');
	is(status('orders', 'default_rows'), 51, 'a serial key and the far future stay in the default partition');
	return is(as_owner($node, 'ALTER TABLE orders DISABLE TRIGGER audit_before;
	                           DELETE FROM orders WHERE id = id_on(0, 1); SELECT count(*) FROM lines WHERE id = id_on(0, 1)'),
		0, 'and a cascade still works');
}

sub large_default
{
	my $scans = q{SELECT pg_stat_force_next_flush(); SELECT seq_tup_read / 40000 FROM pg_stat_user_tables WHERE relname = 'wide_default'};

	create_table($node, 'wide', default => 1);
	my $before = 0 + as_owner($node, "INSERT INTO wide SELECT generate_series(1, 40000); ANALYZE wide; $scans");
	my $after = 0 + as_owner($node, qq{SELECT FROM idgen_create_partitions('wide', '1 day', now(), now() + '98 days'); $scans});
	is($after - $before, 1, '99 partitions take one scan of the default partition');

	as_owner($node, q{SELECT idgen_set_partitioning('wide', '1 day', ahead => '98 days')});
	set_day($node, 20);
	is(as_owner($node, qq{CALL idgen_maintain('wide'); $scans}) - $after, 1, 'and so do 20 in a run of maintenance');
	set_day($node, 0);
	return is($node->sql(q{SELECT relchecks FROM pg_class WHERE relname = 'wide_default'}), 0, 'which leaves no constraint behind');
}

sub slow_move
{
	create_table($node, $_, default => 1, policy => q{ahead => '1 day'}) for qw(a_slow z_last);
	as_owner(
		$node,
		q{DROP TABLE a_slow_2040_06_16, z_last_2040_06_16; CREATE TABLE users (id int PRIMARY KEY);
		  CREATE TABLE a_slow_refs (id bigint REFERENCES a_slow); ALTER TABLE a_slow ADD who int REFERENCES users;
		  INSERT INTO a_slow VALUES (id_on(-1)); INSERT INTO a_slow_refs VALUES (id_on(-1))});
	my $reader = hold($node, 'LOCK ONLY a_slow IN ACCESS SHARE MODE');
	my $run = Idgen::Process->start([ qw(psql -X -v VERBOSITY=verbose -c), q{CALL idgen_maintain(retry_for => '1 hour')}, $node->connstr('postgres') ]);
	$node->wait_until(q{count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	$run->finish;
	$reader->quit;
	like($run->output, qr/57014: could not finish the maintenance of public.a_slow/, 'a cancel ends the run');
	like(status('a_slow', 'last_error'), qr/canceling statement/, 'and is on record');
	is(days_of($node, 'a_slow') . ', ' . days_of($node, 'z_last'), '0 1, 0 1', 'every table has its empty partitions by then');

	my $writer = hold($node, 'INSERT INTO users VALUES (1)');
	is( $node->sql(
			q{\set ON_ERROR_STOP off
			  CALL idgen_maintain('a_slow', retry_for => '0');
			  SELECT pg_stat_force_next_flush() \gset
			  SELECT pg_stat_get_tuples_deleted('a_slow_default'::regclass)}),
		0, 'no row is copied before all the locks are held');
	$writer->quit;

	$node->sql(
		q{CREATE FUNCTION interrupt() RETURNS event_trigger LANGUAGE plpgsql AS $$
		  BEGIN ASSERT NOT EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.a_slow_refs')
		            OR to_regclass('public.a_slow_2040_06_14') IS NULL
		            OR NOT (SELECT bool_or(convalidated) FROM pg_constraint WHERE conname = 'a_slow_refs_id_fkey'); END $$;
		  CREATE EVENT TRIGGER interrupt ON ddl_command_end EXECUTE FUNCTION interrupt()});
	like(error_as_owner($node, q{CALL idgen_maintain('a_slow')}), qr/assertion failed/, 'a run that fails to validate a foreign key');
	is(days_of($node, 'a_slow'), '-1 0 1', 'has moved the rows all the same');
	return is($node->sql(q{DROP EVENT TRIGGER interrupt; CALL idgen_maintain('a_slow');
	                       SELECT convalidated, obj_description(oid) FROM pg_constraint WHERE conname = 'a_slow_refs_id_fkey'}),
		't|', 'and the next run validates it');
}

sub referenced_tables
{
	$node->sql(
		q{CREATE ROLE lender; CREATE TABLE kinds (kind int PRIMARY KEY); ALTER TABLE kinds OWNER TO lender; GRANT ALL ON kinds TO owner;
		  CREATE FUNCTION as_lender_only() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		  BEGIN ASSERT current_user = 'lender', 'ran as ' || current_user; RETURN true; END $$;
		  GRANT CREATE ON SCHEMA public TO lender; SET ROLE lender; CREATE INDEX ON kinds (kind) WHERE as_lender_only(); RESET ROLE;
		  CREATE TABLE of_superuser (id bigint, kind int REFERENCES kinds) PARTITION BY RANGE (id)});
	as_owner($node, 'CREATE TABLE tenants (id int PRIMARY KEY); ALTER TABLE tenants ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY');
	create_table($node, 'of_kind', columns => 'kind int REFERENCES kinds');
	create_table($node, 'of_tenant', columns => 'tenant int REFERENCES tenants');

	is(error_as_owner($node, q{SELECT idgen_set_partitioning('of_kind', '1 day'); TABLE of_kind_2040_06_15}), '', "their owner's code is not run");
	like($node->error_of(q{SELECT idgen_set_partitioning('of_superuser', '1 day')}), qr/kinds, which belongs to role lender/, 'or else they are refused');
	return is(error_as_owner($node, q{SELECT idgen_set_partitioning('of_tenant', '1 day')}), '', 'their row security is no hindrance');
}

sub stale_estimate
{
	my $estimate = q{SELECT default_rows FROM idgen_partitioning WHERE parent = 'lagging'::regclass};

	create_table($node, 'lagging', default => 1, policy => q{ahead => '1 day'});
	my $writer = hold($node, 'INSERT INTO lagging VALUES (id_on(-1)); COMMIT; BEGIN');
	$node->sql(q{CALL idgen_maintain('lagging'); SELECT pg_stat_force_next_flush()});
	$writer->query_safe('SELECT pg_stat_force_next_flush(); COMMIT');
	$writer->quit;
	return is($node->sql("CALL idgen_maintain('lagging'); $estimate"), 0, 'a row that is counted after its move is corrected by the next run');
}

sub one_table_fails
{
	create_table($node, $_, policy => q{ahead => '1 day'}) for qw(a_broken b_sound);
	as_owner($node, q{DROP TABLE a_broken_2040_06_16, b_sound_2040_06_16; CREATE TYPE a_broken_2040_06_16 AS ENUM ()});

	like(error_as_owner($node, 'CALL idgen_maintain()'),
		qr/42710: could not finish the maintenance of public.a_broken\nDETAIL: .*already exists/, 'the error names the table');
	is(days_of($node, 'b_sound'), '0 1', 'the tables after it are done');
	like(status('a_broken', 'last_error'), qr/already exists/, 'the view has the error');
	as_owner($node, 'DROP TYPE a_broken_2040_06_16; CALL idgen_maintain()');
	return is(status('a_broken', 'last_error IS NULL'), 't', 'until a run succeeds');
}

sub roles
{
	$node->sql(q{CREATE ROLE monitor IN ROLE pg_monitor; CREATE ROLE stranger; GRANT CREATE ON SCHEMA public TO stranger});
	as_owner(
		$node,
		q{CREATE FUNCTION as_owner_only(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		  BEGIN ASSERT current_user = 'owner', 'ran as ' || current_user; RAISE NOTICE 'ran as owner'; RETURN true; END $$});
	create_table($node, 'coded', columns => 'CHECK (as_owner_only(id) AND as_owner_only(0))', days => [ -9, 0 ], default => 1);
	as_owner($node, 'CREATE INDEX ON coded (note) WHERE as_owner_only(0); INSERT INTO coded VALUES (id_on(-1))');

	my ($failed, undef, $messages) = $node->psql(
		'postgres', q{SELECT idgen_set_partitioning('coded', '1 day', '1 day', '5 days'); TABLE idgen_partitioning;
		              SELECT FROM idgen_maintenance_plan() WHERE 1 / (action <> 'fail')::int = 1; CALL idgen_maintain('coded')});
	ok(!$failed && $messages =~ /ran as owner/, "a superuser's calls run the owner's code as the owner") or diag $messages;
	is($node->sql(q{SELECT last_error FROM idgen_partitioning WHERE parent = 'coded'::regclass}), '', 'and so does the view');
	is(days_of($node, 'coded'), join(' ', -5 .. 1), 'the work is done');
	is($node->sql(q{SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname ~ '^coded|^idgen_as_owner'}), 'owner', 'for the owner');

	$node->sql('ALTER TABLE coded_default OWNER TO stranger; DROP TABLE coded_2040_06_16');
	like($node->error_of(q{CALL idgen_maintain('coded')}), qr/coded_default, which belongs to role stranger/, "another role's partition is refused");

	is($node->sql('SET ROLE stranger; CALL idgen_maintain(); SELECT count(*) FROM idgen_partitioning'), 0, 'a stranger maintains and sees nothing');
	like($node->sql(q{SET ROLE monitor; SELECT last_error FROM idgen_partitioning WHERE parent = 'coded'::regclass}),
		qr/belongs to role stranger/, 'pg_monitor sees every table');
	return $node->sql('DROP TABLE coded');
}

sub standby
{
	my $standby = $node->copy("${edition}_standby", has_streaming => 1);

	set_day($standby, 30);
	$standby->start;
	is($standby->error_of('CALL idgen_maintain()'), '', 'the scheduled call does nothing');
	is($standby->sql(q{SELECT headroom, last_run, last_error FROM idgen_partitioning WHERE parent = 'gappy'::regclass}),
		'00:00:00||', 'the view works');
	$standby->promote;
	$standby->sql(q{CALL idgen_maintain('gappy')});
	is(days_of($standby, 'gappy'), join(' ', -5 .. 33), 'after a promotion, it takes over');
	return $standby->stop('immediate');
}

in_each_edition(
	sub {
		($node, $edition) = @_;

		subtest 'declaring' => \&declaring;
		subtest 'bad input' => \&bad_input;
		subtest 'gaps and headroom' => \&gaps_and_headroom;
		subtest 'inherited settings' => \&inherited_settings;
		subtest 'moving rows' => \&moving_rows;
		subtest 'a slow move' => \&slow_move;
		subtest 'referenced tables' => \&referenced_tables;
		subtest 'a stale estimate' => \&stale_estimate;
		subtest 'one table fails' => \&one_table_fails;
		subtest 'roles' => \&roles;
		subtest 'a standby' => \&standby;
		subtest 'a large default partition' => \&large_default;
	},
	conf => 'autovacuum = off');

done_testing();
