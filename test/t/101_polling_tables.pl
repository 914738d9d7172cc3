# The tables, roles and arguments that a poll takes or refuses, and the manual's examples.
use strict;
use warnings FATAL => 'all';

use Idgen::Example qw(example);
use Idgen::PgBouncer qw(start_pgbouncer);
use Idgen::Polling qw(in_each_edition);
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

sub notes
{
	my ($arguments, $setup) = @_;
	return $node->sql(($setup // '') . "; SELECT string_agg(note, ' ') FROM idgen_poll($arguments)");
}

sub refuses
{
	my ($arguments, $error, $name) = @_;
	return like($node->error_of("SELECT * FROM idgen_poll($arguments)"), $error, "a poll refuses $name");
}

sub arguments
{
	my @ids = split /\n/, $node->sql(
		q{CREATE TABLE plain (id bigint PRIMARY KEY DEFAULT idgen_next(), note text);
		  INSERT INTO plain (note) VALUES ('a'), ('b'), ('c') RETURNING id;
		  INSERT INTO plain VALUES (7, 'serial');
		  UPDATE plain SET note = note WHERE note = 'a'});

	is(notes('NULL::plain, after => 0'), 'serial a b c', 'a poll returns rows in order');
	refuses('NULL::plain, NULL', qr/22004: the position must not be null/, 'a null position, which max() gives for no rows');
	is(notes("NULL::plain, after => $ids[0], max_rows => 1"), 'b', 'a poll starts after its position, and stops at its limit');
	is(notes("NULL::plain, after => '$ids[2]'"), '', 'a poll returns nothing after the last row');
	is(notes('NULL::plain, after => idgen_now()'), '', 'a poll returns nothing after the present');
	refuses("NULL::plain, 0, $_", qr/22023: max_rows must be at least 1/, "a limit of $_") for qw(0 -1 NULL);
	refuses(q{NULL::plain, idgen_bound(now() + '1 hour')}, qr/55000: .* ahead of the new IDs/, 'a position in the future');
	refuses("'plain'::$_, 0", qr/42809: .*not a table.*NULL::outbox/s, "the table's name as $_") for qw(text regclass);

	for my $level ('REPEATABLE READ', 'SERIALIZABLE')
	{
		like($node->error_of("BEGIN ISOLATION LEVEL $level; $_"), qr/25000: cannot poll at this isolation level/, "$level refuses $_")
		  for 'SELECT * FROM idgen_poll(NULL::plain, 0)', 'CALL idgen_horizon(NULL)';
	}
	like($node->error_of('SELECT * FROM plain WHERE id < idgen_horizon(NULL)'), qr/ERROR: +42/, 'the horizon cannot be put in a query');
	return;
}

sub columns
{
	$node->sql(
		q{CREATE SCHEMA "Odd schema";
		  CREATE DOMAIN row_id AS bigint;
		  CREATE TABLE "Odd schema"."a%s""b" (gone int, "The %I" row_id DEFAULT idgen_next(), id serial);
		  INSERT INTO "Odd schema"."a%s""b" DEFAULT VALUES;
		  ALTER TABLE "Odd schema"."a%s""b" DROP gone, ADD note text DEFAULT 'added';
		  CREATE TABLE numbered (id bigserial, other bigint GENERATED ALWAYS AS IDENTITY, part bigint DEFAULT idgen_next() % 8);
		  CREATE TABLE twice (id bigint DEFAULT idgen_next(), other bigint DEFAULT idgen_next());
		  CREATE TABLE lines (order_id bigint, note text);
		  INSERT INTO lines VALUES (1, 'x'), (1, 'x'), (2, 'y');
		  CREATE VIEW seen AS SELECT * FROM plain});

	is(notes('NULL::"Odd schema"."a%s""b", 0'), 'added', 'a poll works with odd names, a domain, and dropped and added columns');
	refuses('NULL::numbered, 0', qr/22023: .*No bigint column has the default/s, 'a serial key');
	refuses("NULL::numbered, 0, key_column => '$_'", qr/22023: .*no bigint column "$_"/s, "the column $_") for qw(id other part absent);
	refuses('NULL::twice, 0', qr/22023: .*Several columns/s, 'two columns of IDs');
	refuses('NULL::lines, 0', qr/22023: .*key_column/s, 'a column with no default, unless it is named');
	is(notes(q{NULL::lines, 0, 1, key_column => 'order_id'}), 'x x', 'rows that share an ID come together');
	refuses('NULL::seen, 0', qr/42809: /, 'a view');
	is(notes('NULL::pg_temp.plain, 0', q{CREATE TEMP TABLE plain (LIKE plain INCLUDING DEFAULTS); INSERT INTO plain (note) VALUES ('temporary');
	                                     SET search_path = public, pg_temp}), 'temporary',
	'a poll reads a temporary table that the search path hides');

	my $count = 'SELECT count(*) FROM idgen_poll(NULL::twice, 0)';
	like($node->error_of("ALTER TABLE twice DROP other; $count; ALTER TABLE twice RENAME id TO renamed; $count; ALTER TABLE twice ALTER renamed SET DEFAULT 1; $count"),
		qr/\A[^\n]*22023: .*No bigint column/s, 'a session follows changes to the table');
	return;
}

sub partitions
{
	$node->sql(
		q{CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), note text) PARTITION BY RANGE (id);
		  CREATE TABLE old PARTITION OF events FOR VALUES FROM (0) TO (100);
		  CREATE TABLE recent PARTITION OF events FOR VALUES FROM (100) TO (200);
		  CREATE TABLE present (note text, id bigint NOT NULL);
		  ALTER TABLE events ATTACH PARTITION present FOR VALUES FROM (200) TO (9000000000000000000);
		  CREATE TABLE future PARTITION OF events FOR VALUES FROM (9000000000000000000) TO (MAXVALUE);
		  INSERT INTO events VALUES (DEFAULT, 'present'), (150, 'recent'), (50, 'old')});

	is(notes('NULL::events, 0'), 'old recent present', 'a poll reads a partitioned table in order');
	is( $node->sql(
			q{BEGIN; SELECT FROM idgen_poll(NULL::events, 100);
			  SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_locks JOIN pg_class c ON c.oid = relation
			  WHERE pid = pg_backend_pid() AND relispartition AND relkind = 'r'}),
		'present recent',
		'only the partitions between the position and the horizon are opened');
	return;
}

sub replaced_table
{
	$node->sql(
		q{CREATE TABLE owners (id serial PRIMARY KEY);
		  CREATE TABLE swapped (id bigint PRIMARY KEY DEFAULT idgen_next(), owner int REFERENCES owners, note text DEFAULT 'row');
		  INSERT INTO swapped DEFAULT VALUES});
	my $session = $node->background_psql('postgres');

	$session->query_safe('PREPARE next AS SELECT note FROM idgen_poll(NULL::swapped, 0); EXECUTE next');
	$node->sql(q{CALL idgen_migrate('owners', 'id')});
	is($session->query_safe('EXECUTE next'), 'row', 'a prepared poll survives the widening of its table');
	$node->sql(q{CALL idgen_partition_table('swapped', '1 day')});
	like($session->query_safe('EXPLAIN VERBOSE EXECUTE next'), qr/NULL::swapped,/,
		'a prepared poll follows a table that is partitioned, not its first partition');
	return $session->quit;
}

sub other_servers
{
	$node->sql(
		q{CREATE FOREIGN DATA WRAPPER nowhere;
		  CREATE SERVER elsewhere FOREIGN DATA WRAPPER nowhere;
		  CREATE TABLE spread (id bigint DEFAULT idgen_next()) PARTITION BY RANGE (id);
		  CREATE FOREIGN TABLE remote PARTITION OF spread DEFAULT SERVER elsewhere;
		  CREATE DATABASE source});
	refuses("NULL::$_, 0", qr/0A000: .*public.remote is a foreign table/s, "the table $_") for qw(remote spread);

	my $source = $node->connstr('source') =~ s/'/''/gr;
	$node->safe_psql('source', 'CREATE TABLE events (id bigint, note text); CREATE PUBLICATION everything FOR ALL TABLES');
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	$session->query_safe('SELECT FROM idgen_poll(NULL::events, 0)');
	$node->sql("CREATE SUBSCRIPTION copy CONNECTION '$source' PUBLICATION everything WITH (enabled = off, create_slot = off)");
	$session->query('SELECT FROM idgen_poll(NULL::events, 0)');
	like($session->{stderr}, qr/A subscription writes to public.events/, 'a poll refuses a table that has just been subscribed');
	$session->quit;
	refuses('NULL::recent, 0', qr/0A000: .*A subscription/s, 'a partition of a subscribed table');
	return is(notes('NULL::plain, 7'), 'a b c', 'tables that no subscription writes to can still be polled');
}

sub roles
{
	$node->sql(
		q{CREATE ROLE reader LOGIN;
		  CREATE TABLE hidden AS SELECT 'b' AS note;
		  CREATE FUNCTION is_shown(text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN $1 NOT IN (TABLE hidden); END';
		  ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
		  CREATE POLICY shown ON plain USING (is_shown(note));
		  GRANT SELECT ON plain, hidden TO reader});

	is(notes('NULL::plain, 7, 2', 'SET ROLE reader; BEGIN READ ONLY'), 'a c', 'a role with only SELECT can poll, under row security and read-only');
	like($node->sql('SET ROLE reader; BEGIN READ ONLY; CALL idgen_horizon(NULL)'), qr/^\d{18,}$/, 'a role with only SELECT gets the horizon');
	like($node->error_of(q{SET ROLE reader; SELECT * FROM idgen_poll(NULL::lines, 0, 1, 'order_id')}),
		qr/42501: permission denied for table lines/, 'a role cannot poll a table that it cannot read');
	return;
}

sub pooled
{
	my $directory = PostgreSQL::Test::Utils::tempdir_short();
	my $pgbouncer = start_pgbouncer(
		directory => $directory, port => 6432, user => 'reader',
		database => 'postgres = ' . $node->connstr, setting => 'server_reset_query_always = 1');

	my $poll = sub {
		$node->sql(q{SELECT string_agg(note, ' ') FROM idgen_poll(NULL::plain, 7)}, connstr => "host=$directory port=6432 user=reader dbname=postgres");
	};
	is($poll->(), 'a c', 'a poll works through PgBouncer');
	$node->sql(q{BEGIN; INSERT INTO plain (note) VALUES ('d'); PREPARE TRANSACTION 'p'; INSERT INTO plain (note) VALUES ('e')});
	is($poll->(), 'a c', 'a poll through PgBouncer stops short of a prepared transaction');
	$node->sql(q{COMMIT PREPARED 'p'});
	is($poll->(), 'a c d e', 'a poll through PgBouncer goes on once the prepared transaction commits');
	return $pgbouncer->finish('TERM');
}

sub manual
{
	my ($outbox, $holders) = map { example('polling', 'sql', $_) } qr/CREATE TABLE outbox/, qr/holders/;
	my ($poll, $rollup, $run) = map { example('horizon', 'sql', $_) } qr/idgen_poll/, qr/CREATE PROCEDURE/, qr/^CALL roll_up/m;
	my $send = q{INSERT INTO outbox (topic, payload) VALUES ('%s', '{}')};
	my $next = sub { [ $node->sql("PREPARE next AS $poll EXECUTE next($_[0])") =~ /^(\d+)[|](\w+)/gm ] };
	my $totals = sub { $node->sql("$run SELECT string_agg(topic || messages, ' ' ORDER BY topic) FROM topic_totals") };
	my $writer = $node->background_psql('postgres');

	$node->sql($outbox . $rollup . sprintf $send, 'a');
	my ($position, @first) = @{ $next->(0) };
	is("@first " . $totals->(), 'a a1', "the manual's outbox and rollup get the first row");

	my $pid = $writer->query_safe(sprintf "BEGIN; $send; SELECT pg_backend_pid()", 'b');
	$node->sql(sprintf $send, 'a');
	is("@{ $next->($position) }" . $totals->(), 'a1', "the manual's outbox and rollup wait for a slow writer, and repeat nothing");
	like($node->sql($holders), qr/^$pid[|].*idle in transaction/, "the manual's query finds the slow writer");
	$writer->query_safe('COMMIT');
	$writer->quit;

	like("@{ $next->($position) }", qr/^\d+ b \d+ a$/, "the manual's outbox gets the late row");
	$node->sql("BEGIN; $run ROLLBACK");
	return is($totals->(), 'a2 b1', "the manual's rollup gets the late row, after a run that failed");
}

in_each_edition(
	sub {
		($node) = @_;
		$_->() for \&arguments, \&columns, \&partitions, \&replaced_table, \&other_servers, \&roles, \&pooled, \&manual;
	});

done_testing();
