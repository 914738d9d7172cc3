# What a logical subscriber sees of new partitions, a repair and retention.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(start_server set_day as_owner error_as_owner create_table maintain messages_of status);
use Test::More;

my $publisher = start_server('C', 'publisher');
my $subscriber = start_server('portable', 'subscriber');
my $rows = 'TABLE by_row ORDER BY id; TABLE by_index ORDER BY id; TABLE lines ORDER BY id';

sub subscriber_agrees
{
	my ($name) = @_;

	$publisher->wait_for_catchup('everything');
	return is($subscriber->sql($rows), $publisher->sql($rows), $name);
}

# Neither table has a primary key to fall back on.
as_owner(
	$_,
	q{CREATE TABLE by_row (id bigint NOT NULL, note text) PARTITION BY RANGE (id);
	  CREATE TABLE by_index (id bigint NOT NULL, note text) PARTITION BY RANGE (id);
	  CREATE UNIQUE INDEX identity ON by_index (id);
	  CREATE TABLE lines (id bigint PRIMARY KEY REFERENCES by_index (id) ON DELETE CASCADE);
	  CREATE TABLE by_row_default PARTITION OF by_row DEFAULT;
	  CREATE TABLE by_index_default PARTITION OF by_index DEFAULT;
	  ALTER TABLE by_row REPLICA IDENTITY FULL;
	  ALTER TABLE by_row_default REPLICA IDENTITY FULL;
	  ALTER TABLE by_index REPLICA IDENTITY USING INDEX identity;
	  ALTER TABLE by_index_default REPLICA IDENTITY USING INDEX by_index_default_id_idx}) for $publisher, $subscriber;
$publisher->sql('CREATE PUBLICATION everything FOR TABLES IN SCHEMA public WITH (publish_via_partition_root)');
$subscriber->sql(sprintf q{CREATE SUBSCRIPTION everything CONNECTION '%s dbname=postgres' PUBLICATION everything}, $publisher->connstr);
$subscriber->wait_for_subscription_sync($publisher, 'everything');

as_owner(
	$publisher,
	q{SELECT idgen_create_partitions('by_row', '1 day', now(), now() + '1 ms');
	  SELECT idgen_set_partitioning(t, '1 day', '1 day', '5 days') FROM unnest('{by_row, by_index}'::regclass[]) t;
	  INSERT INTO by_row SELECT id_on(day), 'new' FROM generate_series(-3, 1) day;
	  INSERT INTO by_index TABLE by_row; INSERT INTO lines SELECT id FROM by_row;
	  UPDATE by_row SET note = 'changed'; UPDATE by_index SET note = 'changed'});
subscriber_agrees('rows of new partitions can be updated');

$publisher->sql('CALL idgen_maintain()');
is(as_owner($publisher, 'SELECT sum(default_rows) FROM idgen_partitioning'), 0, 'stranded rows get their partition');
as_owner($publisher, q{UPDATE by_row SET note = 'repaired'; INSERT INTO by_index VALUES (id_on(9)); UPDATE by_index SET note = 'repaired'});
subscriber_agrees('after a repair the subscriber has each row, once');

as_owner($publisher, q{SELECT idgen_set_partitioning('by_row', '1 day', '1 day', '6 hours'); CALL idgen_maintain(trust_clock => true); DELETE FROM lines});
$publisher->wait_for_catchup('everything');
is(join(' ', map { $_->sql('SELECT count(*) FROM by_row') } $publisher, $subscriber), '2 5', 'retention is not replicated');

create_table($_, 'by_leaf', policy => q{ahead => '2 days'}) for $publisher, $subscriber;
$subscriber->sql('DROP SUBSCRIPTION everything');
$publisher->sql('CREATE PUBLICATION leaves FOR TABLE by_leaf');
$subscriber->sql(sprintf q{CREATE SUBSCRIPTION leaves CONNECTION '%s dbname=postgres' PUBLICATION leaves}, $publisher->connstr);
$subscriber->wait_for_subscription_sync($publisher, 'leaves');
like(messages_of($publisher, q{SELECT idgen_set_partitioning('by_leaf', '1 day', '2 days')}),
	qr/WARNING:  subscribers to publication leaves will not get the rows of new partitions/, 'a publication of single partitions is warned of');
is(maintain($subscriber, q{'by_leaf'}), '', 'maintenance succeeds on a subscriber that gets every partition');

set_day($_, 2) for $publisher, $subscriber;
maintain($publisher, q{'by_leaf'});
like(maintain($subscriber, q{'by_leaf'}), qr/by_leaf_2040_06_18 gets no rows from subscription leaves/,
	'maintenance fails on a subscriber a step before rows go missing');
$subscriber->sql(status($subscriber, 'by_leaf', 'remedies[1]'));
is(maintain($subscriber, q{'by_leaf'}), '', 'maintenance succeeds on the subscriber after the remedy');

for my $node ($publisher, $subscriber)
{
	my $warnings = sub { scalar(() = messages_of($node, q{CALL idgen_maintain('followed'); CALL idgen_maintain('followed')}) =~ /WARNING: .*$_[0]/g) };
	my $partition = q{CALL idgen_partition_table('plain', '1 day', dry_run => true)};

	as_owner($node, 'CREATE SCHEMA parts; CREATE TABLE plain (id bigint PRIMARY KEY DEFAULT idgen_next())');
	$node->sql('DROP PUBLICATION everything') if $node == $publisher;
	create_table($node, 'followed', policy => q{ahead => '1 day', partition_schema => 'parts'});
	for my $case (
		[ 'TABLE followed', 2 ], [ 'TABLES IN SCHEMA public', 2 ], [ 'ALL TABLES', 2 ],
		[ 'TABLES IN SCHEMA parts WITH (publish_via_partition_root)', 2 ], [ 'TABLE parts.followed_2040_06_17 WITH (publish_via_partition_root)', 2 ],
		[ 'TABLE followed WITH (publish_via_partition_root)', 0 ], [ 'TABLE plain', 0 ])
	{
		$node->sql("CREATE PUBLICATION late FOR $case->[0]");
		is($warnings->('publication late will not get the rows'), $case->[1], "two runs report a later publication for $case->[0] $case->[1] times");
		$node->sql('DROP PUBLICATION late');
	}

	# Like wal2json, test_decoding names the partition whatever a publication says.
	$node->sql('CREATE PUBLICATION feed FOR TABLE plain; ALTER PUBLICATION feed OWNER TO owner');
	like(error_as_owner($node, $partition), qr/publish_via_partition_root = true.*no reader of wal2json/, 'the hint for a publication says whom it serves');
	$node->sql('ALTER PUBLICATION feed SET (publish_via_partition_root = true)');
	is(error_as_owner($node, $partition), '', 'a table can be partitioned once its publication follows the hint');

	$node->sql(q{SELECT pg_create_logical_replication_slot('by_name', 'test_decoding')});
	like(error_as_owner($node, $partition), qr/55000: .*replication slot by_name would get its rows under the names/s,
		'partitioning is refused beside a slot of another plugin');
	is($warnings->('replication slot by_name'), 2, 'each run reports a slot of another plugin');
	like(status($node, 'followed', 'kept'), qr/slot by_name/, 'idgen_partitioning names a slot of another plugin');

	$node->sql(q{SELECT pg_drop_replication_slot('by_name'); ALTER PUBLICATION feed RENAME TO supabase_realtime});
	like(error_as_owner($node, $partition), qr/55000: .*Supabase Realtime would get its rows/s,
		'partitioning is refused beside Supabase Realtime while that has no slot');
}

done_testing();
