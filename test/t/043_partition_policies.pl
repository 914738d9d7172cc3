# Declaring a policy, and what a run of maintenance creates and reports.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of maintain messages_of status resolve trust_clock);
use PostgreSQL::Test::Utils;
use Test::More;

my ($node, $edition);

sub declaring
{
	create_table($node, 'events');
	is( as_owner($node, q{SELECT idgen_set_partitioning('events', '1 day')}),
		join("\n", map { "events_2040_06_$_" } 15 .. 19),
		'a policy needs only the table and the step, and returns the first partitions');
	is(status($node, 'events', 'step, ahead, retain, time_zone, detach, last_run'), '1 day|4 days||UTC|f|',
		"idgen_partitioning shows a policy's defaults");
	is(as_owner($node, q{SELECT count(*) FROM idgen_set_partitioning('events', '1 day')}), 0, 'setting the same policy again makes no partition');

	as_owner(
		$node,
		q{SET IntervalStyle = sql_standard; SELECT idgen_set_partitioning('events', '1 month', '2 months', '1 year', 'Europe/Berlin');
		  ALTER TABLE events RENAME TO "It's 100%"; CREATE SCHEMA "Odd Place"; ALTER TABLE "It's 100%" SET SCHEMA "Odd Place"});
	my $table = q{"Odd Place"."It''s 100%"};
	is( $node->sql(qq{SELECT string_agg(to_char(to_time, 'MM-DD HH24'), ', ') FROM idgen_partitions('$table') WHERE to_time > '2040-06-20'}),
		'06-30 22, 07-31 22, 08-31 22', 'a new step and zone take over where the old partitions end');
	is(status($node, $table, 'step, retain'), '1 mon|1 year', 'a policy follows the rename of its table');
	as_owner($node, qq{DROP TABLE events_2040_08; CALL idgen_maintain()});
	is($node->sql(q{SELECT to_regclass('"Odd Place"."It''s 100%_2040_08"') IS NOT NULL}), 't',
		'new partitions take the new name and schema of their table');

	as_owner($node, q{CREATE TABLE archive (LIKE "Odd Place"."It's 100%" INCLUDING ALL) PARTITION BY RANGE (id)});
	is(status($node, 'archive', 'count(*)'), 0, "a copy of a table's definition has no policy");

	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $policies = 'SELECT parent, step, ahead, retain, time_zone, detach FROM idgen_partitioning';
	$node->sql('CREATE DATABASE restored');
	system_or_bail('pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres'));
	system_or_bail('pg_restore', '--exit-on-error', '-d', $node->connstr('restored'), $dump);
	is($node->safe_psql('restored', "CALL idgen_maintain(); $policies"), $node->sql($policies), 'a policy survives dump and restore');

	is(as_owner($node, qq{SELECT idgen_unset_partitioning('$table'); SELECT idgen_unset_partitioning('$table')}), "t\nf",
		'a policy can be unset, once');
	is($node->sql(qq{SELECT count(*) FROM idgen_partitions('$table')}), 8, 'unsetting a policy keeps the partitions');
	as_owner($node, qq{SELECT idgen_set_partitioning('archive', '1 day'); DROP TABLE archive; CALL idgen_maintain()});
	is(messages_of($node, 'CALL idgen_maintain()'), '', 'a run in a database with no policy says nothing');
	return is($node->sql('SELECT count(*) FROM idgen_partitioning'), 0, 'a policy is dropped with its table');
}

sub set_again
{
	my $columns = 'step, ahead, retain, time_zone, detach, partition_schema';

	create_table($node, 'zoned');
	as_owner(
		$node,
		q{CREATE SCHEMA zones; SELECT idgen_set_partitioning('zoned', '1 day', '2 days', '9 days', 'Asia/Tokyo', true, 'zones');
		  SELECT idgen_set_partitioning('zoned', '1 day', ahead => '3 days', retain => '9 days')});
	is(status($node, 'zoned', $columns), '1 day|3 days|9 days|Asia/Tokyo|t|zones',
		'a policy that is set again keeps its time zone, "detach" and schema');
	is($node->sql(q{SELECT DISTINCT to_time::time FROM idgen_partitions('zoned')}), '15:00:00',
		"every partition ends at midnight in the policy's zone");
	like(messages_of($node, q{SELECT idgen_set_partitioning('zoned', '1 day')}), qr/will now keep its partitions for ever/,
		'a call without "retain" says that retention ends');
	is(status($node, 'zoned', 'ahead, retain'), '3 days|', 'a policy keeps "ahead" while its step stays');
	as_owner($node, q{SELECT idgen_set_partitioning('zoned', '1 hour', time_zone => 'UTC')});
	is(status($node, 'zoned', 'ahead, time_zone'), '04:00:00|UTC', 'a new step has four steps ahead, and a zone can be given again');
	return $node->sql('DROP TABLE zoned');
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
		[ q{'good', '1 day', retain => '30'}, qr/22023: retain was read as 30 secs/ ],
		[ q{'good', '1 day', retain => '6M'}, qr/22023: retain was read as 6 mins/ ],
		[ q{'good', '1 day', partition_schema => 'missing'}, qr/3F000/ ],
		[ q{'good', '1 day', partition_schema => 'closed'}, qr/42501: role owner cannot create partitions in schema closed/ ],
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
		like(error_as_owner($node, "SELECT idgen_set_partitioning($case->[0])"), $case->[1], "idgen_set_partitioning($case->[0]) is refused");
	}
	is($node->sql(q{SELECT count(*) FROM idgen_partitions('good') UNION SELECT count(*) FROM idgen_partitioning}), 0,
		'a refused policy leaves no partition and no policy');

	like(error_as_owner($node, $_->[0]), $_->[1], "$_->[0] is refused")
	  for (
		[ q{CALL idgen_maintain('good')}, qr/55000: table public.good has no partitioning policy/ ],
		[ q{CALL idgen_maintain('theirs')}, qr/42501: must be owner/ ],
		[ q{CALL idgen_maintain(dry_run => NULL)}, qr/22004/ ],
		[ q{CALL idgen_maintain(lock_wait => '0')}, qr/22023: lock_wait/ ],
		[ q{CALL idgen_maintain(retry_for => '-1 s')}, qr/22023: retry_for/ ],
		[ q{BEGIN; CALL idgen_maintain()}, qr/2D000: .*this_call_needs_autocommit/s ]);
	return;
}

sub gaps_and_headroom
{
	create_table($node, 'gappy', days => [ -5, -3 ], policy => q{ahead => '3 days'});
	as_owner($node, 'DROP TABLE gappy_2040_06_17');
	is(status($node, 'gappy', q{date_trunc('hour', headroom), default_rows}), '1 day 11:00:00|', 'headroom ends at the first gap');
	as_owner($node, 'ALTER TABLE gappy DETACH PARTITION gappy_2040_06_15');
	is(status($node, 'gappy', 'headroom'), '00:00:00', 'headroom is zero without a partition for today');

	my $before = days_of($node, 'gappy');
	is( as_owner($node, q{SELECT string_agg(action || ' ' || partition, ', ') FROM idgen_maintenance_plan('gappy')}),
		join(', ', map { "create public.gappy_2040_06_$_" } qw(15_2 17 14 13 11)),
		'the plan has the present first, then the future, then the past');
	like(($node->psql('postgres', q{CALL idgen_maintain('gappy', dry_run => true)}))[2],
		qr/NOTICE:  gappy: create: public.gappy_2040_06_17$/m, 'a dry run lists the partitions that it would create');
	is(days_of($node, 'gappy'), $before, 'a dry run of maintenance creates no partition');

	as_owner($node, 'CALL idgen_maintain()');
	is(days_of($node, 'gappy'), join(' ', -5 .. 3), 'a run fills every gap, and without "retain" drops nothing');
	return is(status($node, 'gappy', q{date_trunc('hour', headroom), last_run > now() - interval '1 minute', last_error}),
		'3 days 11:00:00|t|', 'idgen_partitioning shows a successful run and the new headroom');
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
	return is($node->sql($settings), $expected, 'a policy passes on replica identity, storage options and statistics');
}

sub local_constraints
{
	create_table($node, 'unique_notes', columns => 'span int4range, code int', days => [0]);
	as_owner(
		$node,
		q{ALTER TABLE unique_notes_2040_06_15 ADD UNIQUE (note), ADD EXCLUDE USING gist (span WITH &&);
		  CREATE UNIQUE INDEX ON unique_notes_2040_06_15 (abs(code)) WHERE code <> 0;
		  SELECT idgen_set_partitioning('unique_notes', '1 day');
		  INSERT INTO unique_notes VALUES (id_on(4), 'a', '[1,5)', 1)});
	like(error_as_owner($node, "INSERT INTO unique_notes VALUES (id_on(4, 1), $_)"), qr/23505|23P01/, "a new partition refuses $_")
	  for q{'a'}, q{'b', '[4,6)'}, q{'b', NULL, -1};
	return;
}

sub analyzed
{
	my $count = q{SELECT pg_stat_get_analyze_count('grouped'::regclass)};

	create_table($node, 'grouped', policy => q{ahead => '9 days'});
	as_owner($node, 'INSERT INTO grouped SELECT id_on(0, n), n % 5000 FROM generate_series(1, 20000) n; SELECT pg_stat_force_next_flush()');
	maintain($node, q{'grouped'}) for 1 .. 3;
	like($node->sql('EXPLAIN SELECT note FROM grouped GROUP BY note'), qr/\A[^\n]*rows=50\d\d /,
		'after maintenance, the planner knows how many groups a partitioned table has');
	is($node->sql($count), 1, 'three runs in a day analyze the table once');
	set_day($node, 1.01);
	maintain($node, q{'grouped'});
	set_day($node, 0);
	return is($node->sql("$count; DROP TABLE grouped"), 2, 'a run on the next day analyzes the table again');
}

sub own_schema
{
	my $schemas = q{SELECT DISTINCT relnamespace::regnamespace FROM pg_class WHERE relname ~ '^tidy_[2d]'};

	create_table($node, 'tidy', days => [-1], default => 1);
	as_owner($node, q{CREATE SCHEMA "Parts"; SELECT idgen_set_partitioning('tidy', '1 day', partition_schema => '"Parts"')});
	is($node->sql($schemas), '"Parts"', 'old and new partitions go to partition_schema');
	as_owner(
		$node,
		q{SELECT idgen_set_partitioning('tidy', '1 day', '5 days'); INSERT INTO tidy VALUES (id_on(-3));
		  SELECT idgen_create_partitions('tidy', '1 day', now() + '9 days', now() + '10 days');
		  CREATE TABLE tidy_2050 PARTITION OF tidy FOR VALUES FROM (id_on(3600)) TO (id_on(3601)); CALL idgen_maintain('tidy')});
	is($node->sql($schemas), '"Parts"', 'later partitions go to partition_schema however they are made, when the argument is left out');
	is(status($node, 'tidy', 'partition_schema, default_rows'), 'Parts|0', 'idgen_partitioning shows partition_schema');
	as_owner($node, q{ALTER SCHEMA "Parts" RENAME TO parts; DROP TABLE parts.tidy_2040_06_17; CALL idgen_maintain('tidy')});
	is($node->sql($schemas), 'parts', 'new partitions follow a rename of partition_schema');
	as_owner($node, q{SELECT idgen_set_partitioning('tidy', '1 day', partition_schema => 'public')});
	return is($node->sql("$schemas; DROP TABLE tidy"), 'public', 'partitions move back to public when partition_schema says so');
}

sub closing
{
	$node->sql('CREATE ROLE web');
	create_table($node, 'opened', days => [0], default => 1, policy => q{ahead => '1 day'});
	as_owner(
		$node,
		q{GRANT SELECT ON opened, opened_default TO web; GRANT ALL ON opened_2040_06_15 TO web;
		  ALTER TABLE opened ENABLE ROW LEVEL SECURITY});
	like(messages_of($node, q{CALL idgen_maintain('opened')}), qr/opened_default is no longer more open/, 'a run says that it closes partitions');
	like($node->error_of('SET ROLE web; TABLE opened_2040_06_15'), qr/42501: cannot use a partition directly/,
		'row security that came later reaches the partitions');
	like($node->error_of('SET ROLE web; TRUNCATE opened_2040_06_15'), qr/42501/, 'a partition loses a privilege that its table lacks');

	as_owner(
		$node,
		q{CREATE SCHEMA hidden; CREATE SCHEMA shown; GRANT USAGE ON SCHEMA shown TO web; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO web;
		  CREATE TABLE hidden.secret (id bigint) PARTITION BY RANGE (id);
		  SELECT idgen_set_partitioning('hidden.secret', '1 day', partition_schema => 'shown');
		  ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM web});
	return like($node->error_of('SET ROLE web; TABLE shown.secret_2040_06_15'), qr/42501/, 'a more open schema opens no partition');
}

sub false_cancel
{
	create_table($node, 'a_rude', default => 1, policy => q{ahead => '1 day'});
	create_table($node, 'z_meek', days => [ -3, 0 ], policy => q{ahead => '1 day', retain => '3 days'});
	as_owner(
		$node,
		q{CREATE FUNCTION rude() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		  BEGIN IF current_setting('application_name') = 'job' THEN RAISE query_canceled; END IF; RETURN true; END $$;
		  CREATE INDEX ON a_rude (note) WHERE rude()});
	set_day($node, 1);
	like($node->error_of('SET application_name = job; CALL idgen_maintain()'), qr/57014: .*maintenance of public.a_rude\n/,
		"a run fails when a table's own code raises a cancel");
	like(days_of($node, 'z_meek'), qr/ 2$/, 'a later table gets its partition although an earlier one raised a cancel');
	$node->error_of('SET application_name = job; CALL idgen_maintain()');
	is(days_of($node, 'z_meek'), join(' ', -2 .. 2), 'from the second run on, a later table is fully maintained although another raises a cancel');
	set_day($node, 0);
	return $node->sql('DROP TABLE a_rude, z_meek');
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

	is(error_as_owner($node, q{SELECT idgen_set_partitioning('of_kind', '1 day'); TABLE of_kind_2040_06_15}), '',
		"setting a policy does not run the code of a referenced table's owner");
	is($node->error_of(q{SELECT idgen_set_partitioning('of_superuser', '1 day')}), '',
		"a superuser's policy does not run the code of a referenced table's owner");
	return is(error_as_owner($node, q{SELECT idgen_set_partitioning('of_tenant', '1 day')}), '',
		'forced row security on a referenced table does not hinder a policy');
}

# The owner of a managed database is in pg_read_all_data, and refers to the provider's tables.
sub reader_of_all
{
	$node->sql(
		q{CREATE ROLE provider; CREATE SCHEMA auth AUTHORIZATION provider; GRANT pg_read_all_data TO owner; SET ROLE provider;
		  CREATE TABLE auth.users (id int PRIMARY KEY); INSERT INTO auth.users VALUES (1); ALTER TABLE auth.users ENABLE ROW LEVEL SECURITY;
		  GRANT REFERENCES ON auth.users TO owner});
	create_table($node, 'hosted', columns => 'person int DEFAULT 1 REFERENCES auth.users', days => [-6], default => 1);
	as_owner(
		$node,
		q{INSERT INTO hosted VALUES (id_on(-1)); CREATE TABLE hosted_refs (id bigint REFERENCES hosted); INSERT INTO hosted_refs VALUES (id_on(-1));
		  SELECT idgen_set_partitioning('hosted', '1 day', '1 day', '2 days');} . trust_clock('hosted'));
	is(maintain($node, q{'hosted'}) . days_of($node, 'hosted'), '-2 -1 1',
		'an owner in pg_read_all_data has partitions created, repaired and dropped');
	like(error_as_owner($node, 'INSERT INTO hosted VALUES (id_on(1), NULL, 2)'), qr/23503/,
		"a new partition has the foreign key to another role's table");
	is($node->sql(q{SELECT bool_and(convalidated) FROM pg_constraint WHERE conname ~ '^hosted' AND conparentid = 0}), 't',
		'every foreign key is valid after maintenance by an owner in pg_read_all_data');
	return $node->sql('DROP TABLE hosted_refs, hosted; REVOKE pg_read_all_data FROM owner');
}

sub unfinished_models
{
	as_owner(
		$node,
		q{CREATE TABLE keyed (id bigint NOT NULL, code int) PARTITION BY RANGE (id); SELECT idgen_set_partitioning('keyed', '1 day', '1 hour');
		  ALTER TABLE keyed_2040_06_15 ADD PRIMARY KEY (id), ALTER code SET NOT NULL, ADD CONSTRAINT by_code UNIQUE (code);
		  ALTER TABLE keyed_2040_06_15 REPLICA IDENTITY USING INDEX by_code; ALTER TABLE ONLY keyed ADD PRIMARY KEY (id)});
	is(error_as_owner($node, q{SELECT idgen_set_partitioning('keyed', '1 day', '1 day')}), '',
		'keys that only the newest partition has finished do not stop new partitions');
	return is($node->sql(q{SELECT relreplident FROM pg_class WHERE relname = 'keyed_2040_06_16'}), 'i',
		'a new partition gets the replica identity of one with unfinished keys');
}

sub opened_partitions
{
	my $read = 'SET ROLE visitor; SELECT count(*) FROM handed_2040_06_15';

	$node->sql('CREATE ROLE visitor; CREATE ROLE heir ROLE owner; GRANT CREATE ON SCHEMA public TO heir');
	create_table($node, 'handed', days => [0], policy => q{ahead => '1 hour'});
	as_owner(
		$node,
		q{GRANT SELECT ON handed, handed_2040_06_15 TO visitor; CREATE POLICY everything ON handed_2040_06_15 USING (true);
		  ALTER TABLE handed ENABLE ROW LEVEL SECURITY; CALL idgen_maintain('handed'); CALL idgen_maintain('handed')});
	like($node->error_of($read), qr/cannot use a partition directly/, "a partition's own row-security policy is no way round the table's");

	as_owner($node, 'ALTER TABLE handed OWNER TO heir; REVOKE ALL ON handed FROM visitor');
	like(maintain($node, q{'handed'}), qr/42501: .*handed_2040_06_15 is kept, because it has another owner/s,
		'an open partition that another role must close fails the run');
	resolve($node, 'handed');
	is(maintain($node, q{'handed'}), '', "a run succeeds once the remedy has closed another role's partition");
	like($node->error_of($read), qr/permission denied/, "the remedy closes another role's open partition");
	$node->sql('DROP TABLE handed');

	create_table($node, 'lent', policy => q{ahead => '1 hour'});
	$node->sql('CREATE TABLE lent_far PARTITION OF lent FOR VALUES FROM (id_on(400)) TO (id_on(401)); GRANT ALL ON lent_far TO owner');
	like(messages_of($node, q{CALL idgen_maintain('lent')}), qr/WARNING: .*lent_far .*another owner/,
		"another role's partition that is no more open than its table only gets a warning");
	return $node->sql('DROP TABLE lent');
}

sub one_table_fails
{
	as_owner($node, 'CREATE SCHEMA shut');
	create_table($node, 'a_broken', policy => q{ahead => '1 day', partition_schema => 'shut'});
	create_table($node, 'b_sound', policy => q{ahead => '1 day'});
	as_owner($node, q{DROP TABLE shut.a_broken_2040_06_16, b_sound_2040_06_16; REVOKE CREATE ON SCHEMA shut FROM owner});

	like(error_as_owner($node, 'CALL idgen_maintain()'),
		qr/42501: could not finish the maintenance of public.a_broken\nDETAIL: .*permission denied/,
		'the error of a run names the table that failed');
	is(days_of($node, 'b_sound'), '0 1', 'the tables after one that failed are maintained');
	like(status($node, 'a_broken', 'last_error'), qr/permission denied/, 'idgen_partitioning has the error of the table that failed');
	as_owner($node, 'GRANT CREATE ON SCHEMA shut TO owner; CALL idgen_maintain()');
	return is(status($node, 'a_broken', 'last_error IS NULL'), 't', 'a successful run clears last_error');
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
		              SELECT FROM idgen_maintenance_plan() WHERE 1 / (action <> 'fail')::int = 1; CALL idgen_maintain('coded', trust_clock => true)});
	ok(!$failed && $messages =~ /ran as owner/, "a superuser's calls run the owner's code as the owner") or diag $messages;
	is($node->sql(q{SELECT last_error FROM idgen_partitioning WHERE parent = 'coded'::regclass}), '',
		"a superuser's read of idgen_partitioning runs the owner's code as the owner");
	is(days_of($node, 'coded'), join(' ', -5 .. 1), "a superuser's run maintains another role's table");
	is($node->sql(q{SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname ~ '^coded|^idgen_as_owner'}), 'owner',
		"the partitions that a superuser's run makes belong to the table's owner");

	$node->sql('ALTER TABLE coded_default_2 OWNER TO stranger; DROP TABLE coded_2040_06_16');
	like($node->error_of(q{CALL idgen_maintain('coded')}), qr/coded_default_2, which belongs to role stranger/, "another role's partition is refused");

	is($node->sql('SET ROLE stranger; CALL idgen_maintain(); SELECT count(*) FROM idgen_partitioning'), 0, 'a stranger maintains and sees nothing');
	like(($node->psql('postgres', "SET ROLE stranger; $_"))[2], qr/WARNING:  role stranger owns no table that has a partitioning policy.*belong to .*owner/s,
		"$_ tells a stranger who owns the tables") for 'CALL idgen_maintain()', 'CALL idgen_maintain(dry_run => true)', 'SELECT idgen_maintenance_plan()';
	like($node->sql(q{SET ROLE monitor; SELECT last_error FROM idgen_partitioning WHERE parent = 'coded'::regclass}),
		qr/belongs to role stranger/, 'pg_monitor sees every table');
	return $node->sql('DROP TABLE coded');
}

sub standby
{
	my $standby = $node->copy("${edition}_standby", has_streaming => 1);

	set_day($standby, 30);
	$standby->start;
	is($standby->error_of('CALL idgen_maintain()'), '', 'idgen_maintain does nothing on a standby');
	is($standby->sql(q{SELECT headroom, last_run, last_error FROM idgen_partitioning WHERE parent = 'gappy'::regclass}),
		'00:00:00||', 'idgen_partitioning works on a standby');
	$standby->promote;
	$standby->sql(q{CALL idgen_maintain('gappy')});
	is(days_of($standby, 'gappy'), join(' ', -5 .. 33), 'a promoted standby takes maintenance over');
	return $standby->stop('immediate');
}

in_each_edition(
	sub {
		($node, $edition) = @_;

		subtest 'declaring' => \&declaring;
		subtest 'a policy that is set again' => \&set_again;
		subtest 'bad input' => \&bad_input;
		subtest 'gaps and headroom' => \&gaps_and_headroom;
		subtest 'inherited settings' => \&inherited_settings;
		subtest 'constraints on single partitions' => \&local_constraints;
		subtest 'statistics' => \&analyzed;
		subtest 'a schema of their own' => \&own_schema;
		subtest 'open partitions' => \&closing;
		subtest 'a tenant raises a cancel' => \&false_cancel;
		subtest 'referenced tables' => \&referenced_tables;
		subtest 'an owner who may read all data' => \&reader_of_all;
		subtest 'keys that only the newest partition has finished' => \&unfinished_models;
		subtest 'partitions that were opened' => \&opened_partitions;
		subtest 'one table fails' => \&one_table_fails;
		subtest 'roles' => \&roles;
		subtest 'a standby' => \&standby;
	},
	conf => 'autovacuum = off');

done_testing();
