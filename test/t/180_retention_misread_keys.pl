# Retention keeps the new rows whose keys look old: those from a sequence that is not the key's
# default, and those of another kind of ID.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner create_table messages_of days_of);
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More;

my $node;
my $policy = q{ahead => '1 day', retain => '2 days'};

sub run_on
{
	my ($table, @days) = @_;
	my $messages;

	for my $day (@days)
	{
		set_day($node, $day);
		$messages = messages_of($node, "CALL idgen_maintain('$table')");
	}
	return $messages;
}

sub notes_of
{
	my ($table) = @_;
	return $node->sql("SELECT string_agg(note, ' ' ORDER BY note) FROM $table");
}

# Each sequence goes on from the table's highest ID, as after a restore script.
sub sequences
{
	my %inserts = (
		application => q{INSERT INTO application VALUES (nextval('application_ids'), 'counted'), (id_on(2), 'timed')},
		by_trigger => q{INSERT INTO by_trigger VALUES (id_on(0.4), 'counted')});

	set_day($node, 0);
	for my $table (qw(application by_trigger unused))
	{
		create_table($node, $table, days => [ -1, 0 ], policy => $policy);
		as_owner($node, "CREATE SEQUENCE ${table}_ids; SELECT setval('${table}_ids', max(id)) FROM $table");
	}
	as_owner(
		$node,
		q{ALTER SEQUENCE by_trigger_ids OWNED BY by_trigger.id; ALTER SEQUENCE unused_ids OWNED BY unused.id;
		  CREATE FUNCTION set_key() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.id := nextval('by_trigger_ids'); RETURN NEW; END$$;
		  CREATE TRIGGER set_key BEFORE INSERT ON by_trigger FOR EACH ROW EXECUTE FUNCTION set_key()});
	run_on('unused', 0, 1, 2, 2.6);
	is(days_of($node, 'unused'), '1 2 3 4', 'a sequence that stands still holds no partition back');

	for my $table (sort keys %inserts)
	{
		run_on($table, 0, 1, 2);
		as_owner($node, $inserts{$table});
		like(run_on($table, 2.6), qr/_06_15 is kept, because a sequence was counting/, "$table: a run names the partition that a sequence fills");
		like(notes_of($table), qr/counted/, "$table: retention keeps a new row whose key came from a sequence");

		as_owner($node, "DROP SEQUENCE ${table}_ids");
		run_on($table, 3.5, 4.4);
		like(notes_of($table), qr/counted/, "$table: a row from a sequence is still kept after the sequence is dropped");
		is((split / /, days_of($node, $table))[1], 2, "$table: a later partition is retired beside the one that is kept");
		run_on($table, 4.7);
		unlike(notes_of($table), qr/counted/, "$table: a row from a sequence goes once it is old");
	}
	return;
}

# A dump of chosen tables does not carry the kind, and 64 bits read a short ID as one of 2020.
sub other_kind
{
	my $run = sub { $node->safe_psql($_[0], "SET client_min_messages = error; $_[1]") };

	set_day($node, 0);
	for my $kind (qw(idgen idgen53))
	{
		$node->sql("CREATE DATABASE $kind");
		$run->($kind, $node->isa('Idgen::Portable') ? slurp_file("build/$kind-portable.sql") : "CREATE EXTENSION $kind");
	}
	$run->(
		'idgen53',
		qq{CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
		   SELECT idgen_set_partitioning('events', '1 day', $policy); CALL idgen_maintain('events', trust_clock => true);
		   INSERT INTO events VALUES (idgen_bound(now()))});
	$run->('idgen', (run_command([ qw(pg_dump -t events*), $node->connstr('idgen53') ]))[0]);

	is($run->('idgen', q{CALL idgen_maintain('events'); CALL idgen_maintain('events'); SELECT count(*) FROM events}),
		1, 'retention keeps the rows of a table that was restored under the other kind of ID');
	return like($run->('idgen', 'SELECT kept FROM idgen_partitioning'), qr/another epoch or kind of ID/, 'a run says that partitions may be of another kind of ID');
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'a sequence that is not the default' => \&sequences;
		subtest 'a table of the other kind' => \&other_kind;
	},
	conf => 'autovacuum = off');

done_testing();
