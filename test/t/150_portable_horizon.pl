# The portable edition's horizon beside ordinary traffic, and which IDs a transaction holds.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Traffic;
use Idgen::Util qw(wait_for);
use Test::More;

my $node = Idgen::Portable->create('node', conf => "max_connections = 60\nmax_prepared_transactions = 1");
my $writer = $node->background_psql('postgres');
my $poll = 'SELECT id FROM idgen_poll(NULL::outbox, %s, 100000)';

$node->sql(
	'CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next()); CREATE TABLE elsewhere (LIKE outbox INCLUDING ALL);
	 CREATE ROLE app; GRANT SELECT, INSERT ON outbox, elsewhere TO app');

# Polls with these statements until it has followed the writers for a while, and then to the end.
sub follows_traffic
{
	my ($name, $statements) = @_;
	my $reader = $node->background_psql('postgres');
	my @received;
	my $read = sub { push @received, split ' ', $reader->query_safe(sprintf $statements, $received[-1] // 0) };

	$node->sql('TRUNCATE outbox');
	my @traffic = (
		Idgen::Traffic->start($node, ['INSERT INTO elsewhere DEFAULT VALUES'], clients => 2, rate => 500),
		Idgen::Traffic->start(
			$node, ["BEGIN;\nSELECT idgen_next() AS id \\gset\n\\sleep 300 ms\nINSERT INTO outbox VALUES (:id);\nCOMMIT;"],
			clients => 40,
			rate => 110));

	ok(wait_for($name, sub { $read->(); @received >= 200 }), "$name gets rows while 40 writers draw early and overlap");
	is(join("\n", map { $_->stop } @traffic), '', "no writer fails beside $name");
	$node->wait_until(q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench')});
	$read->();
	$reader->quit;
	return is(join("\n", @received), $node->sql('SELECT id FROM outbox ORDER BY id'), "$name gets each row once, in order");
}

follows_traffic('a reader', $poll);
follows_traffic('a read-only reader behind DISCARD ALL', "DISCARD ALL; BEGIN READ ONLY; $poll; COMMIT");

# Starting a millisecond would assign an XID anyway, but most of these do not start one.
is($node->sql("BEGIN; SELECT idgen_next() \\gset\nSELECT count(*) FROM idgen_horizon_holders(); COMMIT;\n" x 100) =~ tr/1//,
	100, 'a transaction holds the horizon back from its first draw, though it has written nothing');

subtest 'a read-only reader beside a long writer' => sub {
	my $query = sprintf "BEGIN READ ONLY; $poll; COMMIT;", 0;

	$node->sql('TRUNCATE outbox');
	$writer->query_safe('BEGIN; SELECT idgen_next()');
	is($node->error_of("$query $query"), '', 'a session that keeps its state gets no error');
	like($node->error_of("$query DISCARD ALL; $query"), qr/55P03: could not find the horizon.*DISCARD ALL.*read-write/s,
		'a session that loses its state gets an error with the cure');
	$writer->query_safe('COMMIT');
};

# Before PostgreSQL 18, only a role with privileges on the counter locks it in this way.
subtest 'a reader of pg_sequences' => sub {
	my $role = $node->sql('SHOW server_version_num') >= 180_000 ? 'app' : 'owner';

	$node->sql('TRUNCATE outbox');
	$writer->query_safe("BEGIN; SET LOCAL ROLE $role; SELECT max(last_value) FROM pg_sequences");
	is($node->sql(q{SELECT mode FROM pg_locks WHERE relation = 'idgen_internal.counter'::regclass}),
		'RowExclusiveLock', 'pg_sequences locks the counter as a writer does');
	my $id = $node->sql('INSERT INTO outbox DEFAULT VALUES RETURNING id');
	is($node->sql(sprintf $poll, 0), $id, 'a poll gets past a reader of pg_sequences');
	cmp_ok($node->sql('CALL idgen_horizon(NULL)'), '>', $id, 'the horizon gets past a reader of pg_sequences');
	is($node->sql('SELECT count(*) FROM idgen_horizon_holders()'), 0, 'a reader of pg_sequences is not listed as a holder');
	$writer->query_safe('COMMIT');
};

subtest 'which IDs a transaction holds' => sub {
	my $draw = "SELECT idgen_next() AS id \\gset\n";
	my $batch = "SELECT (idgen_next_batch(5000))[1] AS id \\gset\n";
	my $other = $node->next_id;

	for (
		[ 't', 'its only ID', "BEGIN; $draw", ':id' ],
		[ 't', 'the first ID of a batch', "BEGIN; $batch", ':id' ],
		[ 't', 'the last ID of a batch', "BEGIN; $batch", 'idgen_last()' ],
		[ 't', 'an ID from a released savepoint', "BEGIN; SAVEPOINT s; $draw RELEASE s;", ':id' ],
		[ 't', 'a later ID from a savepoint that was rolled back', "BEGIN; $draw SAVEPOINT s; $draw ROLLBACK TO s;", ':id' ],
		[ 't', 'its ID after DISCARD SEQUENCES', "BEGIN; $draw DISCARD SEQUENCES;", ':id' ],
		[ 'f', 'its ID after RESET ALL', "BEGIN; $draw RESET ALL;", ':id' ],
		[ 'f', "an earlier transaction's ID", $draw, ':id' ],
		[ 'f', "an earlier transaction's ID, after a draw", "$batch BEGIN; SELECT idgen_next() \\gset\n", ':id' ],
		[ 'f', 'an ID of a transaction that was rolled back', "BEGIN; $draw ROLLBACK;", ':id' ],
		[ 'f', "a prepared transaction's ID", "BEGIN; $draw PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';", ':id' ],
		[ 'f', "another session's ID", '', $other ],
		[ 'f', 'an ID that is still to be made', "BEGIN; $draw", ':id + 1' ],
		[ 'f', 'a serial key', "BEGIN; $draw", 1 ],
		[ 'f', 'null', "BEGIN; $draw", 'NULL' ])
	{
		my ($expected, $name, $statements, $id) = @$_;

		is($node->sql("SET ROLE app; $statements SELECT idgen_internal.is_held($id)"),
			$expected, 'a transaction ' . ($expected eq 't' ? 'holds' : 'does not hold') . " $name");
	}
};

$writer->quit;
done_testing();
