# Helpers for the tests of consumers.  Each takes a table that has a column "note".
package Idgen::Consumers;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(consume_sql consume insert_notes wait_until_blocked wait_until_waiting);

# The query for the notes of a consumer's next rows, in order.
sub consume_sql
{
	my ($table, $consumer, $arguments) = @_;
	my $more = defined $arguments ? ", $arguments" : '';

	return "SELECT string_agg(note, ' ') FROM idgen_consume(NULL::$table, '$consumer'$more)";
}

sub consume
{
	my ($node, @call) = @_;
	return $node->sql(consume_sql(@call));
}

# Inserts a row for each note, and returns the last ID.
sub insert_notes
{
	my ($node, $table, @notes) = @_;
	my $values = join ', ', map { "('$_')" } @notes;

	return $node->sql("WITH new AS (INSERT INTO $table (note) VALUES $values RETURNING id) SELECT max(id) FROM new");
}

# Returns once an Idgen::Session waits for a lock.
sub wait_until_blocked
{
	my ($node, $session) = @_;

	return $node->wait_until(q{wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = } . $session->pid);
}

# Returns once an Idgen::Session sleeps in idgen_consume.
sub wait_until_waiting
{
	my ($node, $session) = @_;

	return $node->wait_until(
		"wait_event IN ('PgSleep', 'Extension', 'IdgenConsume') FROM pg_stat_activity WHERE pid = " . $session->pid);
}

1;
