# The rows of a dump are loaded only where no consumer can miss them.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;
my $refusal = qr/23514: cannot load a dump that the consumers of table \S+ could miss.*'worker' has already moved.*-infinity/s;
my $as_dump = 'SET check_function_bodies = off; SET row_security = off';

sub data_of
{
	my (@tables) = @_;
	return (run_command([ qw(pg_dump -a), (map { "--table=$_" } @tables), $node->connstr('postgres') ]))[0];
}

sub create_table
{
	my ($table, $clause) = @_;

	$node->sql("CREATE TABLE $table (id bigint PRIMARY KEY DEFAULT idgen_next(), note text) $clause");
	$node->sql("CREATE TABLE ${table}_rows PARTITION OF $table DEFAULT") if $clause;
	return $node->sql("SELECT idgen_create_consumer('$table', 'worker')");
}

sub beside_moved_consumer
{
	for ([ 'plain', '', 'plain' ], [ 'parted', 'PARTITION BY RANGE (id)', 'parted_rows' ])
	{
		my ($table, $clause, $stored_in) = @$_;

		create_table($table, $clause);
		insert_notes($node, $table, 'old');
		my $dump = data_of($stored_in);
		$node->sql("TRUNCATE $table");
		insert_notes($node, $table, 'new');
		consume($node, $table, 'worker');
		like($node->error_of($dump), $refusal, "$table table: a dump is refused once a consumer has moved");

		$node->sql("SELECT idgen_move_consumer('$table', 'worker', from_time => '-infinity')");
		$node->sql($dump);
		is(consume($node, $table, 'worker'), 'old new', "$table table: a consumer that was moved back, as the hint says, gets the dump's rows");
	}
	return;
}

# A parallel restore may load the positions before the rows.
sub positions_first
{
	create_table('reloaded', '');
	insert_notes($node, 'reloaded', qw(read unread));
	consume($node, 'reloaded', 'worker', 1);
	my ($positions, $rows) = map { data_of($_) } qw(reloaded_positions reloaded);

	$node->sql('DELETE FROM reloaded; DELETE FROM reloaded_positions');
	$node->sql($_) for $positions, $rows;
	is(consume($node, 'reloaded', 'worker'), 'unread', "a dump's rows load after its positions, and the consumer goes on where it was");

	$node->sql('DELETE FROM reloaded');
	return like($node->error_of($rows), $refusal, 'a dump is refused once a restored consumer has moved');
}

sub during_load
{
	my ($loader, $worker) = map { Idgen::Session->new($node, 'postgres', $node->sql('SELECT current_user')) } 1 .. 2;

	create_table('loading', '');
	insert_notes($node, 'loading', 'new');
	$loader->sql("$as_dump; BEGIN; INSERT INTO loading VALUES (1, 'old')");
	$worker->start(consume_sql('loading', 'worker'));
	$node->wait_until(q{wait_event_type = 'Lock' OR state = 'idle' AND query ~ 'idgen_consume' FROM pg_stat_activity WHERE pid = } . $worker->pid);
	$loader->sql('COMMIT');
	is($worker->finish, 'old new', 'a consumer that starts during a load waits for it, and gets its rows');

	$loader->start(q{INSERT INTO loading VALUES (2, 'late')})->finish;
	return like($loader->error, $refusal, "the loader's next transaction is checked anew");
}

in_each_edition(
	sub {
		($node) = @_;
		$_->() for \&beside_moved_consumer, \&positions_first, \&during_load;
	});

done_testing();
