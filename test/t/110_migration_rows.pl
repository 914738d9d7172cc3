# A copy replaces its table only if it has the same rows, and steady writes do not put that off for good.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate wait_for_output outcome_of);
use Idgen::Partitions qw(in_each_edition);
use Idgen::Traffic;
use Test::More;

my $node;
my $ranked = q{
	CREATE TABLE orders (id serial PRIMARY KEY, position int UNIQUE DEFERRABLE INITIALLY DEFERRED, edits int DEFAULT 0, seen int DEFAULT 0);
	INSERT INTO orders (position) SELECT generate_series(1, 1500);};
my $linked = q{
	CREATE TABLE orders (id serial PRIMARY KEY, note text, total numeric DEFAULT 1.0);
	CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE);
	INSERT INTO orders (note) SELECT n FROM generate_series(1, 1000) n; INSERT INTO lines SELECT id FROM orders;};

# Waits until the call has begun another transaction, or waits for a row.
sub wait_for_next_step
{
	my $now = $node->sql('SELECT now()');

	return $node->wait_until("xact_start > '$now' OR wait_event = 'transactionid' FROM pg_stat_activity WHERE application_name = 'call'");
}

sub reused_ctids
{
	my $db = new_database($node, $ranked);
	my ($call, $reader) = $db->stall_at_swap;

	$db->sql('UPDATE orders SET position = 3 - position WHERE id <= 2');
	wait_for_next_step();
	$db->sql('VACUUM (INDEX_CLEANUP ON) orders; INSERT INTO orders (position) SELECT generate_series(2001, 2300)');
	is($db->sql(q{SELECT count(*) FROM orders WHERE ctid IN ('(0,1)', '(0,2)') AND position > 2000}), 2, 'new rows take the ctids of two exchanged rows');

	my $deleter = $db->begin('DELETE FROM orders WHERE position > 2000');
	$db->sql('UPDATE orders SET position = 1503 - position WHERE id BETWEEN 3 AND 1500');
	wait_for_next_step();
	wait_for_next_step();
	$deleter->query_safe('COMMIT');
	my $rows = $db->rows('orders');

	$_->quit for $deleter, $reader;
	is(outcome_of($call), '', 'the migration ends after the delete of rows with reused ctids');
	return is($db->rows('orders'), $rows, 'no deleted row comes back');
}

# The names sort before and after that of idgen's trigger.
sub own_triggers
{
	return q{
		CREATE FUNCTION note_edit() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN UPDATE public.orders SET seen = edits WHERE id = NEW.id AND seen <> edits; RETURN NULL; END$$;
		CREATE TRIGGER a_note_edit AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note_edit();
		CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS
		$$BEGIN DELETE FROM public.orders WHERE id = NEW.id AND position < 0; RETURN NULL; END$$;
		CREATE CONSTRAINT TRIGGER z_discard AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION discard();};
}

sub awkward_writes
{
	my $db = new_database($node, $ranked . own_triggers());
	my ($call, $reader) = $db->stall_at_swap;
	my $stale = $db->begin('SELECT 1', 'REPEATABLE READ');

	$db->sql(
		q{UPDATE orders SET edits = edits + 1 WHERE id <= 20;
		  INSERT INTO orders (position) VALUES (-1), (3000);
		  UPDATE orders SET id = -id WHERE id = 21;
		  INSERT INTO orders (position) VALUES (3001), (3002); INSERT INTO orders (id) VALUES (22) ON CONFLICT (id) DO UPDATE SET edits = 7;
		  BEGIN; UPDATE orders SET edits = 1 WHERE id = 23; SAVEPOINT s; DELETE FROM orders WHERE id < 50; ROLLBACK TO s; COMMIT;
		  BEGIN; SET CONSTRAINTS ALL IMMEDIATE; UPDATE orders SET position = 49 - position WHERE id IN (24, 25); COMMIT;
		  BEGIN; UPDATE orders SET position = 27 WHERE id = 26; DELETE FROM orders WHERE id = 27; COMMIT;
		  BEGIN; DELETE FROM orders; ROLLBACK});
	$stale->query_safe('UPDATE public.orders SET edits = 5 WHERE id = 1000; COMMIT');

	my $editor = $db->begin('UPDATE orders SET edits = edits + 1 WHERE id <= 20');
	$db->sql('UPDATE orders SET edits = edits + 1 WHERE id > 100');
	wait_for_next_step();
	wait_for_next_step();
	$editor->query_safe('COMMIT');
	my $rows = $db->rows('orders');

	$_->quit for $stale, $editor, $reader;
	is(outcome_of($call), '', 'the migration ends after nested, deferred and undone writes');
	return is($db->rows('orders'), $rows, 'the new table has just what nested, deferred and undone writes left');
}

# Each client has its own rows, so that no transaction fails by itself.
sub steady_writes
{
	my $pick = "\\set id 1 + 2 * (250 * :client_id + random(0, 124))\n";
	my $edit = 'WITH edited AS (UPDATE orders SET edits = edits + 1%s RETURNING id) INSERT INTO ledger TABLE edited;';

	for my $case (
		[ 'a trigger that updates its own row', own_triggers(), 600, $pick . sprintf $edit, ' WHERE id = :id' ],
		[ 'exchanges under a deferred constraint', '', 250, $pick . sprintf $edit, ', position = 2 * :id + 1 - position WHERE id IN (:id, :id + 1)' ],
		[ 'REPEATABLE READ writes to the same rows', '', 250, 'BEGIN ISOLATION LEVEL REPEATABLE READ;' . sprintf("\n$edit\n", ' WHERE id = 1 + :client_id') . 'COMMIT;' ])
	{
		my ($name, $setup, $rate, $script) = @$case;
		my $db = new_database($node, "$ranked $setup CREATE TABLE ledger (edited bigint)");
		my $traffic = Idgen::Traffic->start($node, [$script], clients => 2, rate => $rate, database => $db->name, flags => ['--random-seed=1']);
		my ($call, $reader) = $db->stall_at_swap(migrate('batch_rows => 200', q{retry_for => '30 s'}));

		$db->sql('VACUUM orders');
		$reader->quit;
		is(outcome_of($call), '', "the migration ends beside $name");
		is(join("\n", $traffic->stop), '', "no transaction fails beside $name");
		is( $db->sql(
				q{SELECT count(*), sum(edits) > 0, count(*) FILTER (WHERE edits <> coalesce(n, 0))
				  FROM orders LEFT JOIN (SELECT edited, count(*) n FROM ledger GROUP BY 1) l ON edited = id}),
			'1500|t|0',
			"the rows agree with the ledger beside $name");
	}
	return;
}

sub is_mended
{
	my ($db, $output, $rows, $name) = @_;

	like($output, qr/WARNING: +the copy of table public[.]\w+ differs/, "$name is reported");
	return is($db->rows(qw(orders lines)) . $db->key_type . $db->leftovers, "${rows}bigint", "$name is mended");
}

sub damaged_copies
{
	my $interrupted = new_database($node, $linked);

	$interrupted->interrupt;
	my $rows = $interrupted->rows(qw(orders lines));
	my ($orders, $lines) = map { $interrupted->working_table('copy', $_) } qw(orders lines);

	for my $case (
		[ 'a changed row in a copy', "UPDATE $orders SET note = 'wrong' WHERE id = 500" ],
		[ 'a value that is equal but not the same', "UPDATE $orders SET total = 1.00 WHERE id = 1000" ],
		[ 'a missing row in a copy', "DELETE FROM $orders WHERE id = 1" ],
		[ 'an added row in a copy', "INSERT INTO $orders (id) VALUES (-1)" ],
		[ 'an emptied copy of a referring table', "TRUNCATE $lines" ])
	{
		my $db = $interrupted->copy($case->[1]);

		is_mended($db, $db->messages_of(migrate()), $rows, $case->[0]);
	}

	my $db = $interrupted->copy;
	my ($call, $reader) = $db->stall_at_swap;

	$db->sql("UPDATE $orders SET note = 'wrong' WHERE id = 500");
	$reader->quit;
	return is_mended($db, outcome_of($call), $rows, 'a change to a copy while the swap waits');
}

sub lost_log
{
	my $db = new_database($node, $linked);
	my $call = $db->start(migrate('batch_rows => 1', q{pause => '1 minute'}));

	wait_for_output($call, qr/copied \d+% of table/);
	$call->finish('INT');
	$db->sql('DELETE FROM orders WHERE id = 1; TRUNCATE ' . $db->working_table('log', 'orders'));
	my $rows = $db->rows(qw(orders lines));

	return is_mended($db, $db->messages_of(migrate()), $rows, 'a write that a truncated log has lost');
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'reused ctids' => \&reused_ctids;
		subtest 'awkward writes' => \&awkward_writes;
		subtest 'steady writes' => \&steady_writes;
		subtest 'damaged copies' => \&damaged_copies;
		subtest 'a lost log' => \&lost_log;
	},
	conf => 'autovacuum = off');
done_testing();
