# idgen_partition_table puts a partitioned table in a plain one's place, and copies no row.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition set_day);
use Idgen::Process;
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

my $node;
my $day = 0;
my $partition = q{CALL idgen_partition_table('events', '1 day', retain => '3 days')};
my $small = q{CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); INSERT INTO events SELECT generate_series(1, 100);};

sub carries_over
{
	for my $role (qw(sql as_superuser))
	{
		my $db = new_database($node, "\\set KEY 'serial'\n\\i test/support/data/adoption.sql\nCALL idgen_migrate('orders', 'id')");
		my @tables = qw(orders "Sales".lines invoices visits fired);
		my $file = $db->sql(q{SELECT pg_relation_filenode('orders')});

		$db->sql('CREATE SCHEMA parts; ALTER TABLE orders FORCE ROW LEVEL SECURITY');
		like($db->error_of(q{CALL idgen_partition_table('orders', '1 day')}), qr/55000: .*cannot be validated, since forced row security/s,
			'foreign keys under forced row security are refused');
		$db->sql('ALTER TABLE orders NO FORCE ROW LEVEL SECURITY');
		my ($before, $rows) = ($db->schema, $db->rows(@tables));
		my $schema = $role eq 'sql' ? 'parts' : 'public';

		$db->$role("SET IntervalStyle = sql_standard; CALL idgen_partition_table('orders', '1 day', partition_schema => '$schema')");
		is($db->rows(@tables) . $db->leftovers, $rows, 'after partitioning the rows are the same, no trigger has fired and nothing is left over');
		is($db->sql("SELECT pg_relation_filenode('$schema.orders_old')"), $file, 'the old table is a partition, in its old file');

		# A parent is not stored, and its indexes and foreign keys reach its partitions.
		my %after = map { s/\bONLY //r => 1 } @{ $db->schema };
		my @lost = grep { !$after{ s/\bONLY //r } } @$before;
		is_deeply(\@lost, ['ALTER TABLE public.orders CLUSTER ON orders_key;'], 'partitioning keeps every line of the dump but CLUSTER');

		set_day($node, $day += 2);
		is( $db->as_superuser(
				q{SET ROLE web; INSERT INTO orders (customer_id, parent_id) VALUES (1, 2) RETURNING tableoid::regclass::text ~ 'orders_20', number, ticket;
				  SELECT count(*) FROM orders; RESET ROLE; SELECT order_count(), count(*) FROM summary; TABLE fired}),
			"t|900|401\n201\n401|401\neach_row",
			'new rows go to a new partition, under the same policies and triggers');
		like($node->error_of('SET ROLE web; TABLE orders_old', $db->name), qr/42501/, 'the old partition is no way round row security') if $schema eq 'public';
		like($db->error_of('INSERT INTO invoices VALUES (5000)'), qr/23503/, 'foreign keys to a partitioned table hold');
		is($db->as_superuser('UPDATE orders SET parent_id = NULL; TRUNCATE invoices; DELETE FROM customers WHERE id = 1; SELECT count(*) FROM "Sales".lines'),
			400, 'foreign keys from a partitioned table hold, with their cascades');
		is($db->sql(q{SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables}), 'lines orders',
			'a partitioned table is published by its own name');
	}
	return;
}

# PostgreSQL names a key's hidden constraints as it names keys.  Some ORMs add a key again at each start.
sub clashing_keys
{
	my $repeated = 'FOREIGN KEY (event) REFERENCES events, ' x 3;
	my $db = new_database(
		$node, $small . qq{
		CREATE TABLE staff (id bigint PRIMARY KEY);
		CREATE TABLE plain (event bigint, $repeated FOREIGN KEY (event) REFERENCES staff);
		CREATE TABLE parted (event bigint, $repeated other bigint) PARTITION BY RANGE (event); CREATE TABLE parted_all PARTITION OF parted DEFAULT;
		CREATE TABLE numbered (a bigint CONSTRAINT fk REFERENCES events, b bigint CONSTRAINT fk_1 REFERENCES events);
		CREATE TABLE subscription_billing_adjustment_requests (responsible_account_manager_primary_id bigint REFERENCES events,
		                                                       responsible_account_manager_backup_id bigint REFERENCES events);
		CREATE TABLE sound (event bigint REFERENCES events, other bigint REFERENCES events)});
	my $keys = q{SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND convalidated};
	my $refusal = $db->error_of($partition);
	my @renames = $refusal =~ /Run (ALTER TABLE .*)[.]$/mg;

	like($refusal, qr/55000: .*A restore would lose foreign key plain_event_fkey3 /s,
		'partitioning is refused if a restore would lose a foreign key');
	is(scalar @renames, 10, 'the refusal has a rename for each clashing foreign key, and for no sound one');
	is($db->sql(join ';', @renames, "$partition; $keys") =~ s/.*\n//sr, 13, 'partitioning succeeds once the clashing foreign keys are renamed');
	my ($dump) = run_command([ 'pg_dump', $node->connstr($db->name) ]);
	return is($node->sql("CREATE DATABASE restored TEMPLATE template0;\n\\c restored\n$dump\n$keys") =~ s/.*\n//sr, 13,
		'a restore keeps every renamed foreign key');
}

sub order_of_actions
{
	my $db = new_database(
		$node, $small . q{
		CREATE TABLE notes (id bigint PRIMARY KEY DEFAULT idgen_next(), owner bigint REFERENCES events ON DELETE CASCADE, author bigint REFERENCES events);
		INSERT INTO notes SELECT id, id, id FROM events});

	$db->sql($partition);
	is($db->error_of('DELETE FROM events WHERE id = 1'), '', 'after partitioning, a cascade comes before the check that it satisfies');
	set_day($node, $day += 7);
	$db->sql(q{INSERT INTO events DEFAULT VALUES; CALL idgen_maintain('events', trust_clock => true)});
	is($db->error_of('DELETE FROM events WHERE id = 2'), '', 'after a repair, a cascade comes before the check that it satisfies');
	$db->sql(q{CALL idgen_partition_table('notes', '1 day')});
	is($db->error_of('DELETE FROM events WHERE id = 3'), '',
		'once the referring table is partitioned, a cascade comes before the check that it satisfies');
	set_day($node, $day += 7);
	$db->sql(q{INSERT INTO events DEFAULT VALUES; CALL idgen_maintain('events', trust_clock => true)});
	return is($db->error_of('DELETE FROM events WHERE id = 4'), '',
		'after a repair beside a partitioned referring table, a cascade comes before its check');
}

sub triggers_on_the_key
{
	my $db = new_database($node, "$small CREATE TYPE events_default AS ENUM ()");
	my $trigger = q{CREATE OR REPLACE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN %s; RETURN NEW; END$$;
	                CREATE OR REPLACE TRIGGER fill BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION fill();};

	for my $body ('NEW.id := idgen_next()', 'IF NEW.id IS NULL THEN new."id" = 1; END IF', "-- Fill it.\nSELECT idgen_next() INTO NEW.ID",
		q{SELECT 'x', 1 INTO NEW.note, NEW.id}, 'IF true THEN NEW.id = CASE NEW.id WHEN 0 THEN 1 END; END IF')
	{
		like($db->error_of(sprintf($trigger, $body) . $partition), qr/55000: .*Trigger fill of table public.events sets column id/s,
			'partitioning refuses a trigger that sets the key');
	}
	my $harmless = "-- ; NEW.id := 1;\n/* ;\nNEW.id := 2; */ IF NEW.id = 0 THEN NEW.id_text := CASE WHEN false THEN true ELSE NEW.id = 3 END; END IF;"
	  . q{IF TG_OP = 'UPDATE' THEN NEW.id := OLD.id; END IF; INSERT INTO log VALUES (1, NEW.id)};
	return is($db->error_of(sprintf($trigger, $harmless) . $partition), '', 'partitioning accepts a trigger that only reads the key');
}

sub stored_queries
{
	my $db = new_database(
		$node, $small . q{
		CREATE TABLE events_log (id bigint); CREATE SCHEMA other; CREATE TABLE other.events (id bigint);
		CREATE VIEW own AS TABLE ONLY events; CREATE VIEW sound AS SELECT e.ctid AS place FROM events e, ONLY events_log;
		CREATE POLICY blocked ON events_log USING (NOT EXISTS (SELECT FROM ONLY events));
		CREATE FUNCTION counted() RETURNS bigint RETURN (SELECT count(*) FROM events_log, ONLY events);
		CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM events WHERE ctid IN (SELECT ctid FROM events LIMIT 5)';
		CREATE VIEW placed AS SELECT id FROM events WHERE ctid IN (SELECT ctid FROM events WHERE note = 'a');
		CREATE FUNCTION touch() RETURNS void LANGUAGE sql AS 'UPDATE ONLY public.events SET note = NULL';
		CREATE FUNCTION harmless() RETURNS void LANGUAGE sql AS
		    'DELETE FROM ONLY other.events; DELETE FROM events WHERE id IN (SELECT id FROM events_log l ORDER BY l.ctid);
		     SELECT ''You can update only events that are new''; DELETE FROM events_log WHERE ctid = ''(0,1)'' -- FROM ONLY events'});
	my @named = $db->error_of($partition) =~ /The query in .*public[.](\w+).* would/g;

	is("@{[ sort @named ]}", 'counted events_log own placed purge touch', 'partitioning refuses just the stored queries whose results would change');
	return like($db->messages_of("DROP VIEW own, placed; DROP POLICY blocked ON events_log; DROP FUNCTION counted, purge, touch; $partition"),
		qr/WARNING: .*must not use ONLY.*is partitioned, and/s, 'partitioning warns that applications must not use ONLY');
}

sub reports_and_retention
{
	my $db = new_database($node, $small);
	my $before = $db->schema;

	like($db->messages_of(q{CALL idgen_partition_table('events', '1 day', dry_run => true)}),
		qr/read table public.events once.*with public.events_old as the first.*disk space/s, 'a dry run of idgen_partition_table gives the steps');
	is_deeply($db->schema, $before, 'a dry run of idgen_partition_table changes nothing');
	my $log_start = $node->log_size;
	$db->as_superuser('ALTER DATABASE ' . $db->name . ' SET log_min_messages = debug1');
	like($db->messages_of($partition), qr/rows until \S+ 00:00:00\+00 are in partition public.events_old; .* how to remove it from/, 'the user is told of the old partition');
	is($node->count_in_log(qr/partition constraint for table "idgen_old_\d+" is implied/, $log_start), 1, 'the swap reads no row');
	$before = $db->schema;
	like($db->messages_of($partition), qr/partitioned already.*created 0 partitions/s, 'a second idgen_partition_table finds nothing to do');
	is_deeply($db->schema, $before, 'a second idgen_partition_table changes nothing');

	my $zoned = new_database($node, $small);
	is($zoned->sql(qq{CALL idgen_partition_table('events', '1 day', time_zone => 'Asia/Tokyo'); $partition; SELECT time_zone FROM idgen_partitioning}),
		'Asia/Tokyo', 'a second call without time_zone keeps the zone');

	for (1 .. 4)
	{
		set_day($node, ++$day);
		$db->sql('CALL idgen_maintain()');
	}
	is($db->sql('SELECT count(*) FROM events'), 100, 'the old partition is kept when it expires');
	like($db->sql('SELECT kept FROM idgen_partitioning'), qr/events_old is kept.*all of its IDs have expired/,
		'the expired old partition is reported as kept');
	is($db->sql("SELECT unnest(remedies) FROM idgen_partitioning \\gexec\nSELECT count(*) FROM events; SELECT count(*) FROM events_old") =~ s/.*\n(?=.*\n)//r,
		"0\n100", 'the remedy takes the old partition out, with its rows');

	set_day($node, $day += 30);
	return is($db->error_of('INSERT INTO events DEFAULT VALUES'), '', 'inserts go on without maintenance');
}

sub refusals
{
	my $db = new_database(
		$node, $small . q{
		CREATE UNIQUE INDEX ON events (note) INCLUDE (id);
		ALTER TABLE events ADD during tstzrange, ADD EXCLUDE USING gist (during WITH &&), ADD CHECK (note <> '') NO INHERIT, ADD CHECK (num_nonnulls(events.*) = 1);
		CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM events;
		CREATE PUBLICATION feed FOR TABLE events;
		INSERT INTO events VALUES (idgen_bound(now() + '1 year'));
		CREATE TABLE plain (id serial); CREATE TABLE twice (a bigint DEFAULT idgen_next(), b bigint NOT NULL DEFAULT idgen_next());
		CREATE TABLE hashed (id bigint) PARTITION BY HASH (id); CREATE TABLE unindexed AS SELECT idgen_bound(now() + '1 year') AS id;
		ALTER TABLE unindexed ALTER id SET NOT NULL});
	my $before = $db->schema;

	like($db->error_of($partition), qr/55000: .*ID of the future.*NO INHERIT.*Publication feed.*whole row.*exclusion constraint.*Unique index/s,
		'one error names every cause');
	for my $case (
		[ q{'plain', '1 day'}, qr/no column with DEFAULT idgen_next.*idgen_migrate/s ],
		[ q{'plain', '1 day', key_column => 'id'}, qr/must be a bigint column/ ],
		[ q{'twice', '1 day'}, qr/Pass one of a, b as key_column/ ],
		[ q{'twice', '1 day', key_column => 'a'}, qr/may be null/ ],
		[ q{'twice', '1 day', key_column => 'b', retain => '6M'}, qr/22023/ ],
		[ q{'twice', '1 day', key_column => 'b', time_zone => 'Mars'}, qr/22023/ ],
		[ q{'twice', NULL}, qr/22004/ ],
		[ q{'hashed', '1 day'}, qr/not partitioned by a range of IDs/ ],
		[ q{'counted', '1 day'}, qr/is not a table/ ],
		[ q{'unindexed', '1 day', key_column => 'id'}, qr/55000: .* is an ID of the future/s ])
	{
		like($db->error_of("CALL idgen_partition_table($case->[0])"), $case->[1], "idgen_partition_table($case->[0]) is refused");
	}
	return is_deeply($db->schema, $before, 'refused calls of idgen_partition_table change nothing');
}

sub late_swap
{
	my $db = new_database($node, "$small CREATE TABLE notes (event_id bigint REFERENCES events)");
	my $reader = $db->begin('SELECT FROM notes');
	like($db->error_of(q{CALL idgen_partition_table('events', '1 day', retry_for => '0')}), qr/55P03: .*Table public.notes is in use/s, 'a reader delays the swap');
	is($db->sql('SELECT key_table, stage FROM idgen_migrations'), 'events|partitioning', 'idgen_migrations shows a delayed partitioning');
	set_day($node, $day += 2);
	is($db->error_of('INSERT INTO events DEFAULT VALUES'), '', 'when the bound has passed, the check refuses no insert');
	$reader->quit;
	$db->sql($partition);
	return is($db->sql('SELECT count(*) FROM events WHERE id = (SELECT max(id) FROM events_old); SELECT count(*) FROM events_old'), "1\n101",
		'the call after a delayed partitioning takes a later bound');
}

sub beside_dump
{
	my $db = new_database($node, "CREATE TABLE earlier (); $small");
	my $blocker = $db->begin('LOCK earlier');
	my $dump = Idgen::Process->start([ qw(pg_dump --inserts -t earlier -t events), $node->connstr($db->name) ], environment => { PGAPPNAME => 'pg_dump' });

	$node->wait_until('EXISTS (SELECT FROM pg_locks WHERE NOT granted)');
	like($db->error_of(q{CALL idgen_partition_table('events', '1 day', retry_for => '0')}), qr/55P03: .*while pg_dump is running/s,
		'the swap waits for a dump that has not locked the table yet');
	$blocker->quit;
	$dump->finish;
	return is(scalar(() = $dump->output =~ /^INSERT INTO public.events/mg), 100, 'a dump with --inserts beside a partitioning has every row');
}

in_each_edition(
	sub {
		($node) = @_;
		$day = 0;
		$node->sql('CREATE ROLE web; CREATE ROLE stranger');

		subtest 'what is carried over' => \&carries_over;
		subtest 'foreign keys whose names would clash' => \&clashing_keys;
		subtest 'the order in which foreign keys act' => \&order_of_actions;
		subtest 'stored queries' => \&stored_queries;
		subtest 'triggers on the key' => \&triggers_on_the_key;
		subtest 'reports and retention' => \&reports_and_retention;
		subtest 'refusals' => \&refusals;
		subtest 'a dump' => \&beside_dump;
		subtest 'a late swap' => \&late_swap;
	});
done_testing();
