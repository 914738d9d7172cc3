# Readers beside changes to the table that they read, in both editions.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Idgen::Example qw(example);
use Idgen::Polling qw(in_each_edition);
use Test::More;

my ($node, $reader, $writer);
my $poll = q{SELECT string_agg(topic, ' ') FROM idgen_poll(NULL::outbox, 0)};
my $attach = q{CREATE TABLE outbox_b (LIKE outbox); ALTER TABLE outbox ATTACH PARTITION outbox_b FOR VALUES IN ('b');
               INSERT INTO outbox (topic) VALUES ('b')};
my $insert = q{INSERT INTO outbox (topic) VALUES ('a')};

sub create_outbox
{
	my ($scheme) = @_;

	return $node->sql("DROP TABLE IF EXISTS outbox; CREATE TABLE outbox (id bigint DEFAULT idgen_next(), topic text) PARTITION BY $scheme");
}

sub create_outbox_by_topic
{
	create_outbox('LIST (topic)');
	return $node->sql(q{CREATE TABLE outbox_a PARTITION OF outbox FOR VALUES IN ('a')});
}

# Returns the bound between the default partition, which has one row, and a newer one.
sub create_outbox_by_id
{
	create_outbox('RANGE (id)');
	$node->sql("CREATE TABLE older PARTITION OF outbox DEFAULT; $insert");
	my $cut = $node->next_id;
	$node->sql("CREATE TABLE newer PARTITION OF outbox FOR VALUES FROM ($cut) TO (MAXVALUE); INSERT INTO outbox (topic) VALUES ('b')");
	return $cut;
}

# The result of a poll that waits for the change's locks.
sub poll_behind
{
	my ($change) = @_;
	my $pid = $reader->query_safe("$poll \\gset\nSELECT pg_backend_pid()");

	$writer->query_safe("BEGIN; $change");
	$reader->query_until(qr/sent/, "\\echo sent\n$poll;\n");
	$node->wait_until("pg_blocking_pids($pid) <> '{}'");
	$writer->query_safe('COMMIT');
	return $reader->query_safe('');
}

# The reader's snapshot cannot see the rows where they then are.
sub rewritten_partition
{
	my %changes = (
		'a rewrite' => 'ALTER TABLE older SET UNLOGGED',
		'a reload' => 'CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE older; TRUNCATE older; INSERT INTO outbox TABLE kept',
		'a move out of the default partition' => 'CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE older; DELETE FROM older;
			CREATE TABLE moved PARTITION OF outbox FOR VALUES FROM (0) TO (:cut); INSERT INTO outbox TABLE kept');

	for my $name (sort keys %changes)
	{
		$writer->query_safe('\set cut ' . create_outbox_by_id());
		is(poll_behind($changes{$name}), '', "a poll that waited for $name skips no row");
		is($reader->query_safe($poll), 'a b', "the poll after one that waited for $name gets every row");
	}
	return;
}

# The reader's snapshot sees the rows, but it listed the partitions before it waited.
sub attached_partition
{
	my $cut = create_outbox_by_id();

	$node->sql('CREATE TABLE copied AS TABLE older');
	return is(poll_behind("TRUNCATE older; ALTER TABLE outbox ATTACH PARTITION copied FOR VALUES FROM (0) TO ($cut)"),
		'a b', 'a poll reads a partition that was attached while it waited');
}

# A transaction that already has the table's lock does not hear of a new partition by itself.
sub rollup_in_one_transaction
{
	create_outbox_by_topic();
	$node->sql(example('horizon', 'sql', qr/CREATE PROCEDURE/) . $insert);
	$reader->query_safe('BEGIN; CALL roll_up(); CALL roll_up()');
	$node->sql("$attach; $insert");
	$reader->query_safe('CALL roll_up(); COMMIT');
	return is($node->sql(q{SELECT string_agg(topic || messages, ' ' ORDER BY topic) FROM topic_totals}),
		'a2 b1', 'a rollup counts the rows of a partition that is newer than its transaction');
}

sub stalled_commit
{
	create_outbox_by_topic();
	$reader->query_safe($poll);
	my $module = abs_path('build/stalled_commit.so');
	my $xid = $writer->query_safe("BEGIN; LOAD '$module'; $attach; SELECT pg_current_xact_id()");
	$node->sql($insert);

	$writer->query_until(qr/sent/, "\\echo sent\nCOMMIT;\n");
	$node->wait_until("pg_visible_in_snapshot('$xid', pg_current_snapshot())");
	is($reader->query_safe($poll), '', 'a commit holds the poll back until readers can see its new partition');
	$node->reload;
	$writer->query_safe('');
	return is($reader->query_safe($poll), 'b a', 'a poll goes on once readers can see the new partition');
}

in_each_edition(
	sub {
		($node) = @_;
		($reader, $writer) = map { $node->background_psql('postgres') } 1 .. 2;
		rewritten_partition();
		attached_partition();
		rollup_in_one_transaction();
		stalled_commit();
		$_->quit for $reader, $writer;
	});

done_testing();
