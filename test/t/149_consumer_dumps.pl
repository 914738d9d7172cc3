# The rows of a dump are loaded only where no consumer can miss them.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes wait_until_blocked);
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

sub session
{
	return Idgen::Session->new($node, 'postgres', $node->sql('SELECT current_user'));
}

sub worker_during_load
{
	my ($loader, $worker) = (session(), session());

	create_table('loading', '');
	insert_notes($node, 'loading', 'new');
	$loader->sql("$as_dump; BEGIN; INSERT INTO loading VALUES (1, 'first'), (2, 'second')");
	$worker->start(consume_sql('loading', 'worker', q{max_rows => 2, wait => '1 min'}));
	wait_until_blocked($node, $worker);
	$loader->sql('COMMIT');
	is($worker->finish, 'first second', 'a consumer waits for a load, and then gets a batch of the size that it asked for');

	$loader->start(q{INSERT INTO loading VALUES (3, 'late')})->finish;
	return like($loader->error, $refusal, "a loader's next transaction is checked anew");
}

sub load_during_batch
{
	my %errors = ('read committed' => $refusal, 'repeatable read' => qr/40001/);

	for my $level (sort keys %errors)
	{
		my ($loader, $worker) = (session(), session());
		my $table = $level =~ s/ /_/r;

		create_table($table, '');
		insert_notes($node, $table, 'new');
		$worker->sql('BEGIN; ' . consume_sql($table, 'worker'));
		$loader->start("$as_dump; BEGIN ISOLATION LEVEL $level; INSERT INTO $table VALUES (1, 'old')");
		wait_until_blocked($node, $loader);
		$worker->sql('COMMIT');
		$loader->finish;
		like($loader->error, $errors{$level}, "a load at $level waits for a first batch, and is then refused");
	}
	return;
}

sub with_settings_left_over
{
	my %moves = (
		consumed => consume_sql('consumed', 'worker'),
		moved => q{SELECT idgen_move_consumer('moved', 'worker', after => 5)},
		created => q{SELECT idgen_drop_consumer('created', 'worker'), idgen_create_consumer('created', 'worker', after => 5)});

	for my $table (sort keys %moves)
	{
		create_table($table, '');
		insert_notes($node, $table, 'new');
		like($node->error_of("$as_dump; $moves{$table}; INSERT INTO $table VALUES (1, 'old')"),
			$refusal, "a dump is refused after a session with a dump's settings moves a consumer ($table)");
	}
	return;
}

sub without_rights
{
	create_table('granted', '');
	$node->sql('CREATE ROLE inserter; GRANT INSERT ON granted TO inserter');
	return like($node->error_of("SET ROLE inserter; $as_dump; INSERT INTO granted VALUES (1, 'old')"),
		qr/42501: .*GRANT SELECT, UPDATE ON public.granted_positions/s, 'a loader with no rights on the positions is told which it needs');
}

in_each_edition(
	sub {
		($node) = @_;
		$_->() for \&beside_moved_consumer, \&positions_first, \&worker_during_load, \&load_during_batch, \&with_settings_left_over, \&without_rights;
	});

done_testing();
