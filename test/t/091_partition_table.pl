# idgen_partition_table puts a partitioned table in a plain one's place, and copies no row.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition set_day);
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

		$db->sql('ALTER TABLE orders FORCE ROW LEVEL SECURITY; CREATE SCHEMA parts') if $role eq 'sql';
		my ($before, $rows) = ($db->schema, $db->rows(@tables));
		my $schema = $role eq 'sql' ? 'parts' : 'public';

		$db->$role("SET IntervalStyle = sql_standard; CALL idgen_partition_table('orders', '1 day', partition_schema => '$schema')");
		is($db->rows(@tables) . $db->leftovers, $rows, 'the rows are the same, no trigger has fired and nothing is left over');
		is($db->sql("SELECT pg_relation_filenode('$schema.orders_old')"), $file, 'the old table is a partition, in its old file');

		# A parent is not stored, and its indexes and foreign keys reach its partitions.
		my %after = map { s/\bONLY //r => 1 } @{ $db->schema };
		my @lost = grep { !$after{ s/\bONLY //r } } @$before;
		is_deeply(\@lost, ['ALTER TABLE public.orders CLUSTER ON orders_key;'], 'every other line of the dump is still there');

		set_day($node, $day += 2);
		is( $db->as_superuser(
				q{SET ROLE web; INSERT INTO orders (customer_id, parent_id) VALUES (1, 2) RETURNING tableoid::regclass::text ~ 'orders_20', number, ticket;
				  SELECT count(*) FROM orders; RESET ROLE; SELECT order_count(), count(*) FROM summary; TABLE fired}),
			$role eq 'sql' ? "t|900|401\n201\n401|0\neach_row" : "t|900|401\n201\n401|401\neach_row",
			'new rows go to a new partition, under the same policies and triggers');
		like($db->as_superuser('SET ROLE web; SELECT count(*) FROM orders_old'), qr/^0$/, 'the old partition is no way round row security') if $schema eq 'public';
		like($db->error_of('INSERT INTO invoices VALUES (5000)'), qr/23503/, 'foreign keys to the table hold');
		is($db->as_superuser('UPDATE orders SET parent_id = NULL; TRUNCATE invoices; DELETE FROM customers WHERE id = 1; SELECT count(*) FROM "Sales".lines'),
			400, 'and so do those from it, with their cascades');
		is($db->sql(q{SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables}), 'lines orders', 'it is published by its name');
	}
	return;
}

# Some ORMs add a foreign key again at each start, and PostgreSQL numbers the names.
sub repeated_keys
{
	my $keys = 'FOREIGN KEY (event) REFERENCES events, ' x 4 . 'CONSTRAINT %s_event_fkey_1 FOREIGN KEY (event) REFERENCES events';
	my $db = new_database(
		$node, $small . sprintf qq{
		CREATE TABLE plain (event bigint, $keys); CREATE TABLE parted (event bigint, $keys) PARTITION BY RANGE (event);
		CREATE TABLE parted_all PARTITION OF parted DEFAULT; INSERT INTO plain VALUES (1); INSERT INTO parted VALUES (2)}, qw(plain parted));
	my $definitions = q{SELECT conrelid::regclass, conname, convalidated, pg_get_constraintdef(oid) FROM pg_constraint
	                    WHERE contype = 'f' AND conparentid = 0 ORDER BY 2};
	my $before = $db->sql($definitions);

	is($db->error_of($partition) . $db->sql($definitions), $before, 'the table is partitioned, and each key keeps its name');
	set_day($node, $day += 7);
	$db->sql(q{INSERT INTO events DEFAULT VALUES; CALL idgen_maintain('events', trust_clock => true)});
	return is($db->sql("SELECT count(*) FROM events_default; $definitions"), "0\n$before", 'and so it does in a repair');
}

sub reports_and_retention
{
	my $db = new_database($node, $small);
	my $before = $db->schema;

	like($db->messages_of(q{CALL idgen_partition_table('events', '1 day', dry_run => true)}),
		qr/read table public.events once.*with public.events_old as the first.*disk space/s, 'a dry run gives the steps');
	is_deeply($db->schema, $before, 'and changes nothing');
	my $log_start = $node->log_size;
	$db->as_superuser('ALTER DATABASE ' . $db->name . ' SET log_min_messages = debug1');
	like($db->messages_of($partition), qr/rows until \S+ 00:00:00\+00 are in partition public.events_old; .* how to remove it from/, 'the user is told of the old partition');
	is($node->count_in_log(qr/partition constraint for table "events_old" is implied/, $log_start), 1, 'the swap reads no row');
	$before = $db->schema;
	like($db->messages_of($partition), qr/partitioned already.*created 0 partitions/s, 'a second call finds nothing to do');
	is_deeply($db->schema, $before, 'and changes nothing');

	for (1 .. 4)
	{
		set_day($node, ++$day);
		$db->sql('CALL idgen_maintain()');
	}
	is($db->sql('SELECT count(*) FROM events'), 100, 'the old partition is kept when it expires');
	like($db->sql('SELECT kept FROM idgen_partitioning'), qr/events_old is kept.*all of its IDs have expired/, 'and reported');
	is($db->sql("SELECT unnest(remedies) FROM idgen_partitioning \\gexec\nSELECT count(*) FROM events; SELECT count(*) FROM events_old") =~ s/.*\n(?=.*\n)//r,
		"0\n100", 'with the statement that takes it out');

	set_day($node, $day += 30);
	return is($db->error_of('INSERT INTO events DEFAULT VALUES'), '', 'inserts go on without maintenance');
}

sub refusals
{
	my $db = new_database(
		$node, $small . q{
		CREATE UNIQUE INDEX ON events (note) INCLUDE (id);
		ALTER TABLE events ADD during tstzrange, ADD EXCLUDE USING gist (during WITH &&), ADD CHECK (note <> '') NO INHERIT;
		CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM events;
		CREATE PUBLICATION feed FOR TABLE events;
		INSERT INTO events VALUES (idgen_bound(now() + '1 year'));
		CREATE TABLE plain (id serial); CREATE TABLE twice (a bigint DEFAULT idgen_next(), b bigint NOT NULL DEFAULT idgen_next());
		CREATE TABLE hashed (id bigint) PARTITION BY HASH (id); CREATE TABLE unindexed AS SELECT idgen_bound(now() + '1 year') AS id;
		ALTER TABLE unindexed ALTER id SET NOT NULL});
	my $before = $db->schema;

	like($db->error_of($partition), qr/55000: .*materialized view.*ID of the future.*NO INHERIT.*Publication feed.*exclusion constraint.*Unique index/s,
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
		[ q{'unindexed', '1 day', key_column => 'id'}, qr/55000: .* holds IDs of the future/ ])
	{
		like($db->error_of("CALL idgen_partition_table($case->[0])"), $case->[1], "($case->[0]) is refused");
	}
	return is_deeply($db->schema, $before, 'none of them changes anything');
}

sub late_swap
{
	my $db = new_database($node, "$small CREATE TABLE notes (event_id bigint REFERENCES events)");
	my $reader = $db->begin('SELECT FROM notes');
	like($db->error_of(q{CALL idgen_partition_table('events', '1 day', retry_for => '0')}), qr/55P03: .*Table public.notes is in use/s, 'a reader delays the swap');
	is($db->sql('SELECT key_table, stage FROM idgen_migrations'), 'events|partitioning', 'which the view shows');
	set_day($node, $day += 2);
	is($db->error_of('INSERT INTO events DEFAULT VALUES'), '', 'when the bound has passed, the check refuses no insert');
	$reader->quit;
	$db->sql($partition);
	return is($db->sql('SELECT count(*) FROM events WHERE id = (SELECT max(id) FROM events_old); SELECT count(*) FROM events_old'), "1\n101",
		'and the next call takes a later bound');
}

in_each_edition(
	sub {
		($node) = @_;
		$day = 0;
		$node->sql('CREATE ROLE web; CREATE ROLE stranger');

		subtest 'what is carried over' => \&carries_over;
		subtest 'several foreign keys on one column' => \&repeated_keys;
		subtest 'reports and retention' => \&reports_and_retention;
		subtest 'refusals' => \&refusals;
		subtest 'a late swap' => \&late_swap;
	});
done_testing();
