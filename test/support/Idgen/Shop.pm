# A partitioned table with foreign keys in both directions, and transactions that use all three tables.
package Idgen::Shop;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(shop_schema shop_transaction);

# The options "default" and "notes" add a default partition and a table that refers to events.
sub shop_schema
{
	my (%options) = @_;

	return join ';',
	  'SET client_min_messages = warning; DROP TABLE IF EXISTS notes, events, orders',
	  'CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT idgen_next()); INSERT INTO orders VALUES (1)',
	  'CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), order_id bigint REFERENCES orders) PARTITION BY RANGE (id)',
	  $options{default} ? 'CREATE TABLE events_default PARTITION OF events DEFAULT' : (),
	  $options{notes} ? 'CREATE TABLE notes (event_id bigint PRIMARY KEY REFERENCES events)' : ();
}

# A script for pgbench that takes the tables in this order, and then reads events.
sub shop_transaction
{
	my @tables = @_;
	my %statement = (
		orders => 'INSERT INTO orders DEFAULT VALUES;',
		events => 'INSERT INTO events (order_id) VALUES (1) RETURNING id \gset',
		notes => 'INSERT INTO notes VALUES (:id);');

	return join "\n", 'BEGIN;', @statement{@tables}, 'SELECT count(*) FROM events WHERE id >= :id;', 'COMMIT;';
}

1;
