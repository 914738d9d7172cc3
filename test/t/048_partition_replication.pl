# What a logical subscriber sees of new partitions, moved rows and retention.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(start_server as_owner error_as_owner);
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

$publisher->sql(q{CREATE PUBLICATION deletes FOR TABLE by_row WITH (publish = 'delete')});
like(error_as_owner($publisher, q{CALL idgen_maintain('by_row')}),
	qr/cannot move rows out of public.by_row_default, which is in publication deletes/, 'a move that would arrive by half is refused');
$publisher->sql('DROP PUBLICATION deletes; CREATE PUBLICATION by_name FOR TABLE by_row_default');
like(error_as_owner($publisher, q{CALL idgen_maintain('by_row')}), qr/in publication by_name/, 'so is one out of a publication');
$publisher->sql('DROP PUBLICATION by_name; CREATE SCHEMA aside AUTHORIZATION ' . as_owner($publisher, 'SELECT current_user'));
as_owner($publisher, 'ALTER TABLE by_row_default SET SCHEMA aside');
$publisher->sql('CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA aside');
like(error_as_owner($publisher, q{CALL idgen_maintain('by_row')}), qr/in publication by_schema/, 'or out of a published schema');
as_owner($publisher, 'ALTER TABLE aside.by_row_default SET SCHEMA public');

as_owner($publisher, 'CREATE TABLE aside.old_lines (id bigint REFERENCES by_index_default (id)); INSERT INTO aside.old_lines SELECT min(id) FROM by_index');
like(error_as_owner($publisher, q{CALL idgen_maintain('by_index')}), qr/rows of table aside.old_lines refer to it/,
	'or one that would break a foreign key to the default partition');
$publisher->sql('DROP TABLE aside.old_lines; DROP PUBLICATION by_schema; CALL idgen_maintain()');
is(as_owner($publisher, 'SELECT sum(default_rows) FROM idgen_partitioning'), 0, 'rows are moved');
subscriber_agrees('and the subscriber still has each of them, once');

as_owner($publisher, q{SELECT idgen_set_partitioning('by_row', '1 day', '1 day', '1 day'); CALL idgen_maintain(); DELETE FROM lines});
$publisher->wait_for_catchup('everything');
is(join(' ', map { $_->sql('SELECT count(*) FROM by_row') } $publisher, $subscriber), '3 5', 'retention is not replicated');

done_testing();
