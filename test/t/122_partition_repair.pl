# Rows that are stranded in the default partition get a partition, and none of them moves.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition as_owner error_as_owner create_table days_of hold
  maintain messages_of status resolve start_psql set_day);
use Test::More;

my $node;

# Enough rows for a fence, from some days ago
sub fill
{
	my ($table, $day) = @_;
	return as_owner($node, "INSERT INTO $table (id, note) SELECT id_on($day, n), repeat('x', 500) FROM generate_series(1, 10000) n");
}

sub fences
{
	return $node->sql(q{SELECT count(*) + (SELECT count(*) FROM pg_class WHERE relname ~ '^idgen_fence')
	                    + (SELECT count(*) FROM pg_proc WHERE proname ~ '^idgen_fence') FROM pg_constraint WHERE conname ~ '^idgen'});
}

sub nothing_else_changes
{
	my $definitions = q{
		SELECT conrelid::regclass, conname, convalidated, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint') FROM pg_constraint
		WHERE contype = 'f' AND conparentid = 0 ORDER BY 2;
		SELECT DISTINCT tgname, tgenabled FROM pg_trigger WHERE tgname LIKE 'audit%' ORDER BY 1};
	my $rows = 'SELECT ctid, xmin, * FROM orders ORDER BY id; TABLE lines ORDER BY 1; TABLE remarks ORDER BY 1; TABLE audit';

	as_owner($node, 'CREATE TABLE shops (id int PRIMARY KEY); INSERT INTO shops VALUES (1)');
	create_table(
		$node, 'orders',
		columns => 'gone int, n int GENERATED ALWAYS AS IDENTITY, size int GENERATED ALWAYS AS (length(note)) STORED,
		            follows bigint REFERENCES orders ON DELETE CASCADE, shop int DEFAULT 1 REFERENCES shops',
		days => [-9],
		default => 1);
	as_owner(
		$node,
		q{ALTER TABLE orders DROP gone;
		  CREATE TABLE lines (id bigint CONSTRAINT of_order REFERENCES orders ON DELETE CASCADE) PARTITION BY HASH (id);
		  CREATE TABLE lines_0 PARTITION OF lines FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		  CREATE TABLE lines_1 PARTITION OF lines FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		  CREATE TABLE remarks (id bigint CONSTRAINT about REFERENCES orders ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED);
		  COMMENT ON CONSTRAINT about ON remarks IS 'it''s kept';
		  COMMENT ON CONSTRAINT of_order ON lines IS 'so is this';
		  INSERT INTO orders (id, note) SELECT id_on(day, n), 'x' || n FROM unnest('{-5, -2, 0}'::int[]) day, generate_series(1, 50) n;
		  INSERT INTO orders (id, follows) VALUES (id_on(-1), id_on(-2, 1));
		  INSERT INTO lines SELECT id FROM orders; INSERT INTO remarks SELECT id FROM orders;
		  CREATE TABLE audit (event text);
		  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (TG_OP); RETURN NULL; END';
		  CREATE TRIGGER audit_after AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION audit();
		  ALTER TABLE orders ENABLE ALWAYS TRIGGER audit_after, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		  SELECT idgen_set_partitioning('orders', '1 day', ahead => '2 days')});
	my ($rows_before, $definitions_before) = map { $node->sql($_) } $rows, $definitions;

	is(as_owner($node, q{SELECT from_time::date, to_time::date FROM idgen_maintenance_plan('orders') WHERE action = 'repair'}),
		'2040-06-10|2040-06-16', 'the plan shows the repair');
	is($node->error_of(q{CALL idgen_maintain('orders')}), '', 'a run that repairs succeeds');
	is(days_of($node, 'orders'), join(' ', -9 .. -5, 1, 2), 'one partition covers the stranded rows');
	is($node->sql($rows), $rows_before, 'after a repair every row is where it was, and no cascade or trigger has fired');
	is($node->sql($definitions), $definitions_before, 'a repair leaves foreign keys and triggers as they were');
	is($node->sql('SELECT count(*) FROM orders_default_2'), 0, 'a new default partition has a new name');
	return is($node->sql('DELETE FROM orders WHERE id = id_on(0, 1); SELECT count(*) FROM lines WHERE id = id_on(0, 1)'), 0,
		'a cascade still works after a repair');
}

sub readable_by_all
{
	$node->sql(
		q{CREATE ROLE keeper; CREATE TABLE people (id int PRIMARY KEY); ALTER TABLE people OWNER TO keeper; GRANT SELECT, REFERENCES ON people TO owner;
		  CREATE ROLE readers ROLE owner});
	as_owner($node, 'ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, readers');
	create_table($node, 'opened', columns => 'person int REFERENCES people', default => 1);
	as_owner(
		$node,
		q{INSERT INTO opened VALUES (id_on(-1)); CREATE TABLE opened_refs (id bigint REFERENCES opened); INSERT INTO opened_refs VALUES (id_on(-1));
		  GRANT SELECT (id) ON opened_refs TO readers WITH GRANT OPTION;
		  ALTER TABLE opened_refs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; SELECT idgen_set_partitioning('opened', '1 day', '1 day')});
	my $grants = q{SELECT unnest(relacl || attacl)::text FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	               WHERE relname = 'opened_refs' AND attnum = 1 ORDER BY 1};
	my $before = $node->sql($grants);

	is(maintain($node, q{'opened'}) . days_of($node, 'opened'), '-1 1',
		'a repair makes partitions and validates foreign keys on tables that the owner reads through a group');
	is($node->sql($grants), $before, 'a repair leaves privileges as they were');
	return as_owner($node, 'ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM PUBLIC, readers');
}

sub old_snapshots
{
	create_table($node, 'seen', default => 1);
	as_owner(
		$node,
		q{INSERT INTO seen VALUES (id_on(-1), 'old'); SELECT idgen_set_partitioning('seen', '1 day');
		  CREATE FUNCTION count_seen() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM seen); END'});
	$node->sql(
		sprintf q{CREATE EXTENSION postgres_fdw; CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'postgres');
		          CREATE USER MAPPING FOR PUBLIC SERVER here; CREATE SCHEMA far;
		          IMPORT FOREIGN SCHEMA public LIMIT TO (seen, shops) FROM SERVER here INTO far},
		$node->host, $node->port);
	my $serializable = hold($node, 'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT 1');
	my $remote = hold($node, 'TABLE far.shops');
	my $gate = hold($node, 'SELECT pg_advisory_xact_lock(1)');
	my $stable = start_psql($node, 'SELECT count_seen() FROM pg_advisory_xact_lock(1)');

	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE NOT granted)});
	is(maintain($node, q{'seen'}) . status($node, 'seen', 'default_rows'), 0, 'a row is repaired after three snapshots were taken');
	$gate->quit;
	$stable->finish;
	is($stable->output, "1\n", 'a STABLE function with an older snapshot finds the repaired row');
	is($remote->query_safe('SELECT count(*) FROM far.seen'), 1, 'postgres_fdw with an older snapshot finds the repaired row');
	is($serializable->query_safe(q{UPDATE seen SET note = 'new' WHERE id = id_on(-1) RETURNING note; COMMIT}), 'new',
		'a SERIALIZABLE update with an older snapshot finds the repaired row');
	$_->quit for $remote, $serializable;
	return $node->sql('SET client_min_messages = warning; DROP EXTENSION postgres_fdw CASCADE');
}

sub foreign_tables
{
	$node->sql(
		sprintf q{CREATE EXTENSION postgres_fdw; CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'postgres');
		          CREATE USER MAPPING FOR owner SERVER here OPTIONS (password_required 'false'); GRANT USAGE ON FOREIGN SERVER here TO owner},
		$node->host, $node->port);
	messages_of(
		$node,
		q{CREATE TABLE near (id bigint) PARTITION BY RANGE (id); CREATE TABLE far_default (id bigint); CREATE TABLE far_old (id bigint);
		  CREATE FOREIGN TABLE near_default PARTITION OF near DEFAULT SERVER here OPTIONS (table_name 'far_default');
		  CREATE TABLE near_old PARTITION OF near FOR VALUES FROM (id_on(-9)) TO (id_on(-8)) PARTITION BY LIST (id);
		  CREATE FOREIGN TABLE near_old_all PARTITION OF near_old DEFAULT SERVER here OPTIONS (table_name 'far_old');
		  INSERT INTO near VALUES (id_on(0)), (id_on(-9));
		  SELECT idgen_set_partitioning('near', '1 day', '1 day', '1 day'); CALL idgen_maintain('near', trust_clock => true)});
	is(as_owner($node, 'SELECT count(*) FROM near WHERE id = id_on(0)'), 1, 'no new partition hides a row of a foreign default one');
	like(status($node, 'near', 'kept'), qr/stranded rows, and is a partitioned or a foreign table/,
		'stranded rows in a foreign default partition are reported');
	is(as_owner($node, 'SELECT count(*) FROM near WHERE id = id_on(-9)'), 1, 'a foreign sub-partition is not retired');
	return $node->sql('SET client_min_messages = warning; DROP TABLE near; DROP EXTENSION postgres_fdw CASCADE');
}

sub other_schemes
{
	# The same key reads as another time in each width.
	my ($serial_day, $sonyflake_age) =
	  $node->kind eq 'idgen53' ? ('2027-09-26', 'lie in the future') : ('2020-01-03', 'too old when first seen');
	my %first_key = (
		serials => [ '1e15', qr/read as $serial_day .* too old/ ],
		sonyflake => [ q{extract(epoch FROM now() - '2014-09-01') * 100 * 2 ^ 24}, qr/$sonyflake_age, like keys of another scheme/ ],
		epoch_2023 => [ 'id_on(-1096)', qr/too old/ ],
		discord => [ 'id_on(1826)', qr/lie in the future/ ],
		small => [ '1', qr/keys 1 to 1000, which are serial keys/ ]);

	for my $table (sort keys %first_key)
	{
		my ($key, $report) = @{ $first_key{$table} };

		create_table($node, $table, default => 1, policy => q{ahead => '1 day', retain => '30 days'});
		as_owner($node, "INSERT INTO $table SELECT ($key)::bigint + n FROM generate_series(0, 999) n; DROP TABLE ${table}_2040_06_16");
		like(messages_of($node, "CALL idgen_maintain('$table'); CALL idgen_maintain('$table', trust_clock => true)"), $report,
			"$table: a run warns of keys of another scheme");
		like(status($node, $table, 'default_rows, kept'), qr/^1000[|].*$report/,
			"$table: keys of another scheme stay, and idgen_partitioning says what they are");
		is(days_of($node, $table), '0 1', "$table: partitions are still created beside keys of another scheme");
	}
	return;
}

sub mixed_with_strangers
{
	as_owner($node, 'CREATE TABLE mixed (id bigint UNIQUE, note text) PARTITION BY RANGE (id); CREATE TABLE mixed_default PARTITION OF mixed DEFAULT');
	fill('mixed', -1);
	as_owner(
		$node,
		q{INSERT INTO mixed VALUES (NULL), (1), (2), (id_on(900));
		  SELECT idgen_set_partitioning('mixed', '1 day', '2 days', '30 days')});
	is(maintain($node, q{'mixed'}) . days_of($node, 'mixed') . fences(), '1 20', 'partitions are created ahead, beside a large default one');
	like(status($node, 'mixed', 'kept'), qr/null keys.*serial keys.*in the future/,
		'null, serial and future keys in the default partition are each named');

	resolve($node, 'mixed');
	is($node->sql('SELECT count(*) FROM mixed'), 10_004, 'the remedy for null, serial and future keys removes no row');
	as_owner($node, 'DELETE FROM mixed WHERE note IS NULL');
	return is(maintain($node, q{'mixed'}) . status($node, 'mixed', 'default_rows, kept, (SELECT count(*) FROM mixed)'), '0||10000',
		'the repair is made once the null, serial and future keys are gone');
}

sub bound_to_the_default
{
	create_table($node, 'watched', default => 1);
	fill('watched', -1);
	as_owner(
		$node,
		q{CREATE VIEW "Strays" AS SELECT id, note FROM watched_default; CREATE VIEW all_watched AS TABLE watched;
		  CREATE VIEW twice AS TABLE "Strays" UNION ALL TABLE watched_default; CREATE VIEW top AS TABLE twice;
		  CREATE POLICY own ON watched_default USING (id > 0);
		  CREATE MATERIALIZED VIEW stray_count AS SELECT count(*) FROM watched_default;
		  CREATE FUNCTION has_strays(n int) RETURNS boolean RETURN (SELECT count(*) > n FROM watched_default);
		  CREATE TRIGGER alarm AFTER UPDATE ON watched_default EXECUTE FUNCTION suppress_redundant_updates_trigger();
		  CREATE TRIGGER inherited BEFORE UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		  CREATE RULE announce AS ON INSERT TO watched_default DO ALSO NOTIFY strays;
		  SELECT idgen_set_partitioning('watched', '1 day', '2 days')});
	is(maintain($node, q{'watched'}) . days_of($node, 'watched') . fences(), '1 20',
		'partitions are created ahead although objects are bound to the default partition');
	is( status($node, 'watched', q{substring(kept[1] FROM 'leave behind (.*)')}),
		'function public.has_strays(integer), materialized view public.stray_count, rule announce on public.watched_default, '
		  . 'trigger alarm on public.watched_default, view public."Strays", view public.top, view public.twice',
		'each object that is bound to the default partition is named, and none of the table itself');
	as_owner($node, 'INSERT INTO watched VALUES (id_on(0))');
	is($node->sql('SELECT count(*) FROM "Strays"'), 10_001, 'a view still shows the stranded rows');

	resolve($node, 'watched');
	my $late = hold($node, 'SET ROLE owner; CREATE TABLE gate (id bigint); CREATE POLICY late ON gate USING (id IN (SELECT id FROM watched_default))');
	my $run = start_psql($node, q{CALL idgen_maintain('watched', retry_for => '1 hour')});
	$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
	$late->query_safe('COMMIT; CREATE TEMP VIEW mine AS TABLE watched_default');
	$run->finish;
	like($run->output, qr/2BP01: .*leave behind policy late on public.gate/s,
		'a policy that is bound to the default partition during the run stops the repair');

	maintain($node, q{'watched'});
	resolve($node, 'watched');
	is($node->sql(q{SELECT count(*) FROM watched, pg_policy WHERE polname = 'late'}), 10_001, 'no remedy drops a policy, or a row');
	as_owner($node, 'DROP TABLE gate');
	is(maintain($node, q{'watched'}) . status($node, 'watched', 'default_rows, kept, (SELECT count(*) FROM all_watched)'),
		'0||10001', 'the repair is made once no object but a temporary view is bound to the default partition');
	return $late->quit;
}

sub model_survives
{
	for my $case ([ modeled => '(id_on(-2)), (id_on(0))', '1 hour' ], [ modeled_early => '(id_on(1))', '2 days' ])
	{
		my ($table, $rows, $ahead) = @$case;

		create_table($node, $table, days => [-3], default => 1);
		as_owner(
			$node,
			qq{SELECT idgen_set_partitioning('$table', '1 day', '$ahead');
			   SELECT 'DROP TABLE ' || partition FROM idgen_partitions('$table') WHERE to_time > now() AND NOT is_default \\gexec
			   ALTER TABLE ${table}_2040_06_12 ADD UNIQUE (note), REPLICA IDENTITY FULL; INSERT INTO $table VALUES $rows;
			   CALL idgen_maintain('$table'); SELECT idgen_set_partitioning('$table', '1 day', '3 days')});
		like(error_as_owner($node, "INSERT INTO $table VALUES (id_on(3), 'a'), (id_on(3, 1), 'a')"), qr/23505/,
			"partitions after a repair of $rows get the unique constraint of the one before");
		is($node->sql("SELECT relreplident FROM pg_class WHERE relname = '${table}_2040_06_18'"), 'f',
			"partitions after a repair of $rows get the replica identity of the one before");
	}
	return;
}

sub long_outage
{
	create_table($node, 'hourly', days => [-50], default => 1);
	as_owner($node, q{INSERT INTO hourly VALUES (id_on(-49)), (id_on(0)); SELECT idgen_set_partitioning('hourly', '1 hour')});
	return is(maintain($node, q{'hourly'}) . status($node, 'hourly', 'default_rows, kept'), '0|',
		'the rows of an outage of over 1,000 steps are repaired');
}

sub repeated_keys
{
	my $keys = 'FOREIGN KEY (id) REFERENCES popular, ' x 3;
	my $definitions = q{SELECT conrelid::regclass, conname, convalidated FROM pg_constraint WHERE confrelid = 'popular'::regclass AND conparentid = 0 ORDER BY 2};

	create_table($node, 'popular', default => 1);
	as_owner(
		$node,
		qq{CREATE TABLE fans ($keys id bigint, CONSTRAINT fans_id_fkey_3 FOREIGN KEY (id) REFERENCES popular);
		   CREATE TABLE clubs ($keys id bigint) PARTITION BY RANGE (id); CREATE TABLE clubs_all PARTITION OF clubs DEFAULT;
		   INSERT INTO popular VALUES (id_on(-1)); SELECT idgen_set_partitioning('popular', '1 day')});
	my $before = $node->sql($definitions);
	return is(maintain($node, q{'popular'}) . status($node, 'popular', 'default_rows') . $node->sql($definitions), "0$before",
		'several foreign keys on one column keep their names through a repair');
}

sub large_default
{
	my $scans = q{SELECT pg_stat_force_next_flush() \gset
	              SELECT sum(seq_tup_read)::int / 10000 FROM pg_stat_user_tables WHERE relname ~ '^wide_'};

	create_table($node, 'wide', default => 1);
	fill('wide', -1);
	my $before = as_owner($node, "ANALYZE wide; $scans");
	my $after = as_owner($node, qq{SELECT FROM idgen_create_partitions('wide', '1 day', now() + '30 days', now() + '50 days'); $scans});
	is($after - $before, 1, '20 partitions take one scan of the default partition');

	as_owner($node, q{SELECT idgen_set_partitioning('wide', '1 day', ahead => '20 days')});
	is(as_owner($node, qq{CALL idgen_maintain('wide'); $scans}) - $after, 1, '20 partitions and a repair take one scan of the default partition');
	return is(status($node, 'wide', q{default_rows, headroom > '20 days'}) . fences(), '0|t0',
		'the repair of a large default partition leaves no constraint behind');
}

# Stops a run after each of its commits in turn.
sub interrupted
{
	my $state = q{SELECT count(*), (SELECT default_rows FROM idgen_partitioning WHERE parent = 'cut'::regclass), (SELECT count(*) FROM pg_class WHERE relname ~ '^cut_(2|def)' AND relkind = 'r' AND NOT relispartition),
	                     (SELECT string_agg(conrelid::regclass || ' ' || convalidated || coalesce(obj_description(oid), ''), ',') FROM pg_constraint
	                      WHERE confrelid = 'cut'::regclass AND conparentid = 0) FROM cut};
	my $step = 0;

	$node->sql(
		q{CREATE SEQUENCE countdown MINVALUE -1000 INCREMENT -1; GRANT ALL ON countdown TO owner;
		  CREATE FUNCTION die() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$
		  BEGIN
			IF current_setting('application_name') = 'doomed' AND current_setting('test.seen', true) IS DISTINCT FROM 'yes' THEN
				PERFORM set_config('test.seen', 'yes', true);
				PERFORM pg_terminate_backend(pg_backend_pid()) WHERE nextval('public.countdown') = -900;
			END IF;
		  END $$;
		  CREATE EVENT TRIGGER die ON ddl_command_end EXECUTE FUNCTION die()});
	while (1)
	{
		$node->sql("SET client_min_messages = error; DROP TABLE IF EXISTS cut_refs, cut; SELECT setval('countdown', -900 + $step, false)");
		create_table($node, 'cut', default => 1);
		fill('cut', -1);
		as_owner(
			$node,
			q{CREATE TABLE cut_refs (id bigint REFERENCES cut) PARTITION BY RANGE (id); CREATE TABLE cut_refs_all PARTITION OF cut_refs DEFAULT;
			  INSERT INTO cut_refs VALUES (id_on(-1, 1)); SELECT idgen_set_partitioning('cut', '1 day', '2 days')});
		my $error = error_as_owner($node, q{SET application_name = doomed; CALL idgen_maintain('cut')}) or last;
		$error =~ /FATAL:  57P01/ or die "the run was not killed: $error";
		$step++;
		is(error_as_owner($node, 'BEGIN; INSERT INTO cut VALUES (1), (id_on(-9)), (id_on(1)), (id_on(90)); ROLLBACK'), '', "killed in step $step: any key can be inserted");
		like(error_as_owner($node, 'INSERT INTO cut VALUES (id_on(0.4)); INSERT INTO cut_refs VALUES (id_on(0))'),
			qr/23503/, "killed in step $step: the foreign key holds");
		is(maintain($node, q{'cut'}) . $node->sql($state) . fences(), '10001|0|0|cut_refs true0',
			"killed in step $step: the next run finishes the repair");
	}
	$node->sql('DROP EVENT TRIGGER die');
	return cmp_ok($step, '>=', 5, 'a repair was killed in at least five steps');
}

# Starts a run, and ends its session after the DDL command that makes the condition true.
sub kill_at
{
	my ($table, $condition) = @_;

	$node->sql(
		qq{CREATE FUNCTION doom() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS \$\$
		   BEGIN PERFORM pg_terminate_backend(pg_backend_pid()) WHERE $condition; END \$\$;
		   CREATE EVENT TRIGGER doom ON ddl_command_end EXECUTE FUNCTION doom()});
	maintain($node, "'$table'") =~ /57P01/ or die 'the run was not killed';
	return $node->sql('SET client_min_messages = warning; DROP FUNCTION doom CASCADE');
}

sub crash_and_outage
{
	my $places = 'SELECT count(*), sum(hashtext((tableoid, ctid, xmin, id)::text)) FROM outage';

	create_table($node, 'outage', default => 1);
	fill('outage', -0.1);
	as_owner(
		$node,
		q{CREATE TABLE outage_refs (id bigint REFERENCES outage); INSERT INTO outage_refs VALUES (id_on(-0.1, 1));
		  SELECT idgen_set_partitioning('outage', '1 hour', retain => '6 hours')});
	kill_at('outage', q{to_regclass('public.outage_default_2') IS NOT NULL});
	$node->crash;
	$node->start;
	isnt(fences(), 0, 'a crash during a repair leaves a fence');

	set_day($node, 7 / 24);
	fill('outage', 2 / 24);
	is(error_as_owner($node, 'INSERT INTO outage SELECT id_on(hour / 24.0, 20000) FROM generate_series(0, 7) hour'), '',
		'inserts go on for 7 hours beside the fence that a crash left');
	is(as_owner($node, q{CREATE TEMP SEQUENCE mine START 42; SELECT nextval('mine'); INSERT INTO outage VALUES (id_on(7 / 24.0, 20001)); SELECT lastval()}),
		"42\n42", 'a row outside a fence leaves lastval() alone');
	my $before = $node->sql($places);
	my $log_start = $node->log_size;

	is($node->error_of(q{SET log_min_messages = debug1; CALL idgen_maintain('outage')}), '', 'the run after a crash and an outage succeeds');
	is(status($node, 'outage', 'default_rows, kept') . fences(), '0|0', 'the rows of both gaps have a partition');
	is($node->sql($places), $before, 'every row is where it was after the repair of an outage');
	is($node->count_in_log(qr/verifying table "outage_(?:default|2040_06_15_1400z)"/, $log_start), 2, 'each large partition is read once, for its fence');
	is($node->sql(q{SELECT count(*) FROM outage JOIN generate_series(0, 7) hour ON id = id_on(hour / 24.0, 20000)}), 8,
		'each row is found by its key after the repair of an outage');
	like(error_as_owner($node, 'DELETE FROM outage WHERE id = id_on(-0.1, 1)'), qr/23503/, 'the foreign key holds after the repair of an outage');

	as_owner($node, 'DROP TABLE outage_refs');
	for my $hour (9, 11, 13, 15) { set_day($node, $hour / 24); maintain($node, q{'outage'}); }
	set_day($node, 0);
	return is($node->sql('SELECT count(*) FROM outage; DROP TABLE outage'), 0, 'the repaired rows of an outage expire in their time');
}

sub several_gaps
{
	create_table($node, 'gapped', columns => 'shop int DEFAULT 1 REFERENCES shops, follows bigint REFERENCES gapped', days => [ -5, -3 ], default => 1);
	as_owner(
		$node,
		q{INSERT INTO gapped VALUES (id_on(-6)), (id_on(-4)), (id_on(-2)); UPDATE gapped SET follows = id_on(-6);
		  ALTER TABLE gapped ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, ADD CHECK (note IS NOT NULL) NOT VALID;
		  SELECT idgen_set_partitioning('gapped', '1 day', '1 day')});
	my $reader = hold($node, 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	like(as_owner($node, q{CALL idgen_maintain('gapped', lock_wait => '1 ms'); SELECT remedies FROM idgen_partitioning WHERE parent = 'gapped'::regclass}),
		qr/lock_wait =>/, 'a repair that would take too long is left to the user');
	resolve($node, 'gapped');
	is(days_of($node, 'gapped') . status($node, 'gapped', 'default_rows, kept'), '-6 10|', 'one partition spans the gaps');
	is($reader->query_safe('SELECT count(*) FROM gapped'), 5, 'an older snapshot has every row after the repair of several gaps');
	$reader->quit;
	like($node->error_of("INSERT INTO gapped VALUES (id_on(-4, 1), $_)"), qr/23503|23514/, "the new partition refuses ($_)") for 'NULL', q{'', 2}, q{'', 1, 5};
	return is($node->sql(q{SELECT bool_and(relrowsecurity) FROM pg_partition_tree('gapped') JOIN pg_class ON oid = relid}), 't',
		'every level of a repaired partition has row security');
}

# A row outside the fence comes after its validation, while the step waits for its locks.
sub breached_fence
{
	for my $case ([ 'repaired', -1, -8 ], [ 'extended', -2000, 2 ])
	{
		my ($table, $day, $late_day) = @$case;

		create_table($node, $table, default => 1);
		fill($table, $day);
		as_owner($node, "CREATE TABLE ${table}_refs (id bigint REFERENCES $table); SELECT idgen_set_partitioning('$table', '1 day', '2 days', '30 days')");
		my $writer = hold($node, $table eq 'repaired' ? "SELECT FROM ${table}_refs" : "DELETE FROM ${table}_refs");
		my $run = start_psql($node, "CALL idgen_maintain('$table', retry_for => '1 hour')");
		$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
		is(error_as_owner($node, "INSERT INTO $table VALUES (id_on($late_day))"), '', "$table: the fence admits a row outside its range");
		$writer->quit;
		$run->finish;
		is($node->sql("SELECT tableoid::regclass FROM $table WHERE id = id_on($late_day)"), "${table}_default",
			"$table: no partition hides the row that breached the fence");
		is(fences(), 0, "$table: the breached fence is gone");
	}
	return is(maintain($node, q{'repaired'}) . status($node, 'repaired', 'default_rows'), 0, 'the next run covers the row that breached the fence');
}

sub canceled
{
	create_table($node, 'halted', default => 1);
	fill('halted', -1);
	as_owner($node, q{SELECT idgen_set_partitioning('halted', '1 day')});
	my $reader = hold($node, 'LOCK ONLY halted IN ACCESS SHARE MODE');
	my $run = start_psql($node, q{CALL idgen_maintain('halted', retry_for => '1 hour')});
	$node->wait_until(q{count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	$run->finish;
	$reader->quit;
	like($run->output, qr/57014: could not finish the maintenance of public.halted/, 'a cancel ends the run');
	like(status($node, 'halted', 'last_error'), qr/canceling statement/, 'a canceled run is on record');
	return is(fences(), 0, 'a canceled run leaves no fence');
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'nothing else changes' => \&nothing_else_changes;
		subtest 'tables that the owner can read as a member of a group' => \&readable_by_all;
		subtest 'old snapshots' => \&old_snapshots;
		subtest 'foreign tables' => \&foreign_tables;
		subtest 'keys of other schemes' => \&other_schemes;
		subtest 'strangers among stranded rows' => \&mixed_with_strangers;
		subtest 'objects that are bound to the default partition' => \&bound_to_the_default;
		subtest 'the partitions after a repair follow the one before it' => \&model_survives;
		subtest 'an outage of over 1,000 steps' => \&long_outage;
		subtest 'several foreign keys on one column' => \&repeated_keys;
		subtest 'a large default partition' => \&large_default;
		subtest 'a run that is killed' => \&interrupted;
		subtest 'a crash in a repair, and a long outage' => \&crash_and_outage;
		subtest 'rows in several gaps' => \&several_gaps;
		subtest 'a row that breaches a fence' => \&breached_fence;
		subtest 'a run that is canceled' => \&canceled;
	},
	conf => 'autovacuum = off');

done_testing();
