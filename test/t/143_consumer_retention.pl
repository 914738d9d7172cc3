# Retention waits for consumers, and idgen_poll refuses a position that it has overtaken.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume);
use Idgen::Partitions qw(in_each_edition as_owner error_as_owner create_table days_of maintain status resolve trust_clock);
use Idgen::Session;
use Test::More;

my $node;

# Days -4 to 0 have a row each, whose note is its day.  The first two have expired.
sub expiring_table
{
	my ($table, $more) = @_;

	create_table($node, $table, days => [ -4 .. 0 ], policy => q{ahead => '1 hour', retain => '10 days'});
	return as_owner(
		$node,
		qq{UPDATE $table SET note = idgen_timestamp(id)::date - '2040-06-15'; ALTER TABLE $table ALTER id SET DEFAULT idgen_next();
		   SELECT idgen_set_partitioning('$table', '1 day', retain => '2 days');} . trust_clock($table) . ($more // ''));
}

sub retire
{
	my ($table) = @_;
	my $error = maintain($node, "'$table'");

	die "a run failed: $error" if $error;
	return days_of($node, $table);
}

sub waits_for_consumers
{
	my ($table, $setup) = @_;

	expiring_table($table, "$setup; SELECT idgen_create_consumer('$table', name) FROM unnest('{fast, slow}'::text[]) name");
	consume($node, $table, 'fast');
	is(retire($table), '-4 -3 -2 -1 0', "$table: a partition stays while a consumer has not read it");
	like(status($node, $table, 'kept[1], remedies[1]'), qr/${table}_2040_06_11 is kept, .*not read all its rows: 'slow'[|]-- .*idgen_move_consumer/,
		"$table: kept names the consumer that is behind");
	resolve($node, $table);
	like(error_as_owner($node, "SELECT idgen_detach_partition('${table}_2040_06_11')"), qr/23001: .*'slow'/,
		"$table: a detach by hand is refused while a consumer is behind");

	is(consume($node, $table, 'slow', 1), '-4', "$table: the slow consumer still gets its row");
	is(retire($table), '-3 -2 -1 0', "$table: a partition goes once every consumer has its last row");
	as_owner($node, "SELECT idgen_drop_consumer('$table', 'slow')");
	return is(retire($table) . status($node, $table, 'kept'), '-2 -1 0', "$table: a dropped consumer keeps nothing");
}

# Maintenance plans to drop a partition, and then waits for a move that has not committed.
sub moved_back_meanwhile
{
	my ($mover, $job) = map { Idgen::Session->new($node, 'postgres', 'owner') } 1 .. 2;

	expiring_table('raced', q{SELECT idgen_create_consumer('raced', 'worker', from_time => now())});
	$mover->sql(q{BEGIN; SELECT idgen_move_consumer('raced', 'worker', from_time => '-infinity')});
	$job->start(q{CALL idgen_maintain('raced', retry_for => '1 min')});
	$node->wait_until(q{wait_event_type IN ('Lock', 'Timeout') FROM pg_stat_activity WHERE pid = } . $job->pid);
	$mover->sql('COMMIT');
	$job->finish;
	return is($job->error . consume($node, 'raced', 'worker'), '-4 -3 -2 -1 0', 'a consumer that is moved back during a run loses no row');
}

sub other_key
{
	expiring_table(
		'arrivals', q{ALTER TABLE arrivals ALTER id DROP DEFAULT, ADD arrival bigint NOT NULL DEFAULT idgen_next(); CREATE INDEX ON arrivals (arrival);
		              SELECT idgen_create_consumer('arrivals', 'worker')});
	my $first = $node->sql('SELECT min(arrival) FROM arrivals');

	consume($node, 'arrivals', 'worker');
	as_owner($node, q{INSERT INTO arrivals (id, note) VALUES (id_on(-4), 'latecomer')});
	is(retire('arrivals'), '-4 -2 -1 0', 'an unread row keeps its partition, although the consumer goes by another column');
	my $resume = consume($node, 'arrivals', 'worker') && $node->sql('SELECT max(arrival) FROM arrivals');
	retire('arrivals');
	as_owner($node, q{INSERT INTO arrivals (note, id) VALUES ('new', id_on(0))});
	is(poll('arrivals', $first), '-2 -1 0', 'a poll by another column returns what is left below the retired rows');
	return like(poll_error('arrivals', $resume - 1), qr/resume at position $resume/, 'a poll by another column is refused at the retired rows');
}

sub poll_sql
{
	my ($table, $after) = @_;
	return "SELECT string_agg(note, ' ') FROM idgen_poll(NULL::$table, $after)";
}

sub poll { my @call = @_; return $node->sql(poll_sql(@call)); }
sub poll_error { my @call = @_; return $node->error_of(poll_sql(@call)); }

sub overtaken
{
	my $reader = Idgen::Session->new($node, 'postgres', 'owner');

	expiring_table('polled');
	my ($behind, $caught_up) = split /\n/, $node->sql('SELECT id FROM polled ORDER BY id');
	$node->next_id;
	is($reader->sql(poll_sql('polled', $behind)), '-3 -2 -1 0', 'a position is valid before retention');
	retire('polled');
	$reader->start(poll_sql('polled', $behind))->finish;
	like($reader->error, qr/55000: cannot poll after $behind, which retention has overtaken.*resume at position $caught_up[.]/s,
		'a position that retention has overtaken is refused, with the one to resume at');
	is(poll('polled', $caught_up), '-2 -1 0', 'a reader that got the last retired row goes on');
	is(poll('polled', $_), '-2 -1 0', "a reader can start at $_") for 0, '-9223372036854775808';

	as_owner($node, q{ALTER TABLE polled RENAME id TO key; ALTER TABLE polled RENAME TO renamed; SELECT idgen_set_partitioning('renamed', '1 day')});
	like(poll_error('renamed', $behind), qr/overtaken/, 'an overtaken position is still refused after renames and a new policy');

	as_owner($node, q{SELECT idgen_create_consumer('renamed', 'worker', from_time => now())});
	like(error_as_owner($node, "SELECT $_"), qr/55000: .*overtaken.*after => $caught_up/s, "an overtaken start is refused in " . s/[(].*//r)
	  for "idgen_create_consumer('renamed', 'late', $behind)", q{idgen_move_consumer('renamed', 'worker', from_time => now() - interval '9 days')};

	as_owner($node, q{CREATE TABLE serials PARTITION OF renamed FOR VALUES FROM (MINVALUE) TO (100); SELECT idgen_drop_consumer('renamed', 'worker');
	                  INSERT INTO renamed VALUES (1, 'one'), (2, 'two'); SELECT idgen_create_consumer('renamed', 'new')});
	is(poll('renamed', 1), 'two', 'a poll in an older partition that is kept returns its rows, and stops at the gap');
	like(poll_error('renamed', 2), qr/resume at position $caught_up/, 'the poll after the kept partition is refused');
	return is(join(', ', map { consume($node, 'renamed', 'new', 2) } 1 .. 2), 'one two, -2 -1', 'a new consumer passes a gap that is older than it');
}

sub unindexed
{
	expiring_table('heap', 'ALTER TABLE heap DROP CONSTRAINT heap_pkey');
	my $behind = $node->sql('SELECT min(id) FROM heap');

	retire('heap');
	return like(poll_error('heap', $behind), qr/overtaken/, 'a table with no index on its key refuses an overtaken position');
}

sub repair
{
	create_table($node, 'stranded', default => 1);
	as_owner($node, q{ALTER TABLE stranded ALTER id SET DEFAULT idgen_next(); SELECT idgen_create_consumer('stranded', 'worker');
	                  INSERT INTO stranded (note) VALUES ('read'), ('unread')});
	consume($node, 'stranded', 'worker', 1);
	as_owner($node, q{SELECT idgen_set_partitioning('stranded', '1 day'); CALL idgen_maintain('stranded'); INSERT INTO stranded (note) VALUES ('new')});
	is(status($node, 'stranded', 'default_rows') . ' ' . consume($node, 'stranded', 'worker'), '0 unread new', 'a consumer goes on after a repair');
	return like(error_as_owner($node, 'INSERT INTO stranded VALUES (id_on(-0.1))'), qr/could miss/, 'the repaired partition has the guard');
}

sub new_owner
{
	expiring_table('given', q{SELECT idgen_create_consumer('given', 'worker')});
	$node->sql('CREATE ROLE other; ALTER TABLE given_positions OWNER TO other');
	like(maintain($node, q{'given'}), qr/ALTER TABLE public.given_positions OWNER TO owner/, "maintenance fails with the cure if the positions are another role's");
	return is(days_of($node, 'given'), '-4 -3 -2 -1 0', 'no partition goes while the positions cannot be read');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->next_id;
		waits_for_consumers('plain', '');
		waits_for_consumers('secured', 'ALTER TABLE secured ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY');
		$_->() for \&moved_back_meanwhile, \&other_key, \&overtaken, \&unindexed, \&repair, \&new_owner;
	});

done_testing();
