# On a table with a consumer, a row that it could miss is refused.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use Test::More;

my $node;
my $refusal = qr/23514: cannot write a row that the consumers of table \S+ could miss.*HINT: .*DEFAULT idgen_next/s;

sub as_writer
{
	my ($sql) = @_;
	return $node->error_of("SET ROLE writer;\n$sql");
}

sub writes
{
	my ($table) = @_;
	my $insert = "INSERT INTO $table VALUES";
	my $earlier = "SELECT (idgen_next_batch(3))[2] AS id \\gset\n";
	my %accepted = (
		default => "INSERT INTO $table (note) VALUES ('default')",
		early => "BEGIN; SELECT idgen_next() AS id \\gset\nSELECT idgen_next(); $insert (:id, 'early'); COMMIT",
		batch => "INSERT INTO $table SELECT (idgen_next_batch(5000))[4000], 'batch'",
		copy => "COPY $table (note) FROM STDIN;\ncopy\n\\.\n",
		savepoint => "BEGIN; SAVEPOINT s; SELECT idgen_next() AS id \\gset\nRELEASE s; $insert (:id, 'savepoint'); COMMIT");
	my %refused = (
		'an ID of an earlier transaction' => "$earlier $insert (:id)",
		'an earlier ID, in a transaction that has made another' => "$earlier BEGIN; SELECT idgen_next(); $insert (:id)",
		'an earlier ID by COPY' => "COPY $table (id) FROM STDIN;\n" . $node->next_id . "\n\\.\n",
		'a serial key' => "$insert (5)",
		'an ID that was made elsewhere' => "$insert (idgen_bound(clock_timestamp()))",
		'an ID of the future' => "BEGIN; SELECT idgen_next(); $insert (idgen_bound('tomorrow'))",
		'a change of the key' => "UPDATE $table SET id = 7 WHERE note = 'copy'");

	is(as_writer($accepted{$_}), '', "$table: the guard accepts the insert \"$_\"") for sort keys %accepted;
	like(as_writer($refused{$_}), $refusal, "$table: the guard refuses $_") for sort keys %refused;
	is(consume($node, $table, 'worker'), join(' ', sort keys %accepted), "$table: the consumer gets every accepted row");

	is(as_writer("UPDATE $table SET id = id, note = note; INSERT INTO $table SELECT * FROM $table ON CONFLICT (id) DO UPDATE SET note = excluded.note"),
		'', "$table: an update or an upsert that keeps the key is accepted");
	is(as_writer("UPDATE $table SET id = DEFAULT WHERE note = 'copy'"), '', "$table: a row can be given a new ID");
	return is(consume($node, $table, 'worker'), 'copy', "$table: a row with a new ID is delivered again");
}

sub later_trigger
{
	$node->sql(
		q{CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := 9; RETURN NEW; END';
		  CREATE TRIGGER z BEFORE INSERT OR UPDATE ON plain FOR EACH ROW EXECUTE FUNCTION spoil()});
	like(as_writer($_), $refusal, "the guard sees the key that a trigger sets in $_")
	  for 'INSERT INTO plain DEFAULT VALUES', q{UPDATE plain SET note = '' WHERE note = 'copy'};
	return $node->sql('DROP TRIGGER z ON plain');
}

sub keys_made_elsewhere
{
	$node->sql(
		q{CREATE TABLE outside (id bigint PRIMARY KEY, note text); INSERT INTO outside VALUES (9, 'before');
		  ALTER TABLE outside ADD arrival bigint NOT NULL UNIQUE DEFAULT idgen_next(); SELECT idgen_create_consumer('outside', 'worker');
		  INSERT INTO outside VALUES (2, 'after')});
	return is(consume($node, 'outside', 'worker'), 'before after', 'a second column takes keys that are made elsewhere, as the hint says');
}

sub gaps
{
	my @cases = (
		[ 'parted', 'ALTER TABLE parted_rest DISABLE TRIGGER USER', 'ALTER TABLE public.parted_rest ENABLE TRIGGER idgen_guard_insert' ],
		[ 'parted', 'ALTER TABLE parted_rest ENABLE REPLICA TRIGGER idgen_guard_update', 'ALTER TABLE public.parted_rest ENABLE TRIGGER idgen_guard_update' ],
		[ 'plain', 'ALTER TABLE plain DISABLE TRIGGER idgen_guard_update', 'ALTER TABLE public.plain ENABLE TRIGGER idgen_guard_update' ],
		[ 'plain', 'DROP TRIGGER idgen_guard_update ON plain', 'create them again' ],
		[ 'plain', 'CREATE TABLE kid () INHERITS (plain)', 'ALTER TABLE public.kid NO INHERIT public.plain' ]);

	for my $case (@cases)
	{
		my ($table, $change, $cure) = @$case;
		like($node->error_of("BEGIN; $change; " . consume_sql($table, 'worker')), qr/55000: cannot consume.*\Q$cure\E/s, "no consumer moves after $change");
	}
	return;
}

sub disabled
{
	$node->sql('ALTER TABLE plain DISABLE TRIGGER idgen_guard_insert');
	is(as_writer('INSERT INTO plain VALUES (5)'), '', 'a disabled guard lets old rows in');
	like($node->error_of(consume_sql('plain', 'worker')), qr/55000: .*ENABLE TRIGGER idgen_guard_insert/s, 'no consumer moves while the guard is disabled');
	$node->sql(q{SELECT idgen_drop_consumer('parted', 'worker')});
	return is(as_writer('INSERT INTO parted VALUES (5)'), '', 'a table with no consumer has no guard');
}

sub truncated
{
	is($node->sql(q{TRUNCATE outside, outside_positions; SELECT idgen_drop_consumer('outside', 'worker', true)}), 't', 'a drop finds a guard that has no consumer left');
	is($node->error_of(q{INSERT INTO outside VALUES (1, 'old', 1)}), '', 'a drop removes a guard that has no consumer left');
	return is($node->sql(q{SELECT idgen_drop_consumer('outside', 'worker', true)}), 'f', 'a second drop finds no guard');
}

sub creation_waits
{
	my ($writer, $owner) = map { Idgen::Session->new($node, 'postgres', $node->sql('SELECT user')) } 1 .. 2;

	$node->sql('CREATE TABLE busy (id bigint PRIMARY KEY DEFAULT idgen_next(), note text)');
	$writer->sql(q{BEGIN; INSERT INTO busy VALUES (1, 'unguarded')});
	$owner->start(q{SELECT idgen_create_consumer('busy', 'worker')});
	insert_notes($node, 'busy', 'beside');
	ok($owner->is_busy(0.3), 'the first consumer waits for a transaction that wrote past no guard');
	$writer->sql('COMMIT');
	$owner->finish;
	return is(consume($node, 'busy', 'worker'), 'unguarded beside', 'the first consumer gets the row that it waited for');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql(
			q{CREATE DOMAIN key AS bigint; CREATE TABLE plain (id bigint PRIMARY KEY DEFAULT idgen_next(), note text);
			  CREATE TABLE parted (id key PRIMARY KEY DEFAULT idgen_next(), note text) PARTITION BY RANGE (id);
			  SELECT idgen_create_consumer('plain', 'worker'), idgen_create_consumer('parted', 'worker');
			  CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
			  CREATE ROLE writer; GRANT SELECT, INSERT, UPDATE ON plain, parted, parted_rest TO writer});
		writes($_) for qw(plain parted);
		like(as_writer('INSERT INTO parted_rest VALUES (5)'), $refusal, 'a partition has the guard of its table');
		$node->sql('ALTER TABLE parted DETACH PARTITION parted_rest');
		is(as_writer('INSERT INTO parted_rest VALUES (6)'), '', 'a detached partition has no guard');
		is($node->error_of('ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT'), '', 'a detached partition can be attached again');
		like($node->error_of('DROP TABLE parted_positions'), qr/2BP01/, 'the positions cannot be dropped by mistake');
		$_->() for \&later_trigger, \&keys_made_elsewhere, \&gaps, \&disabled, \&truncated, \&creation_waits;
	});

done_testing();
