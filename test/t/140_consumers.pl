# Creating, using, moving and dropping consumers, in both editions.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes wait_until_blocked wait_until_waiting);
use Idgen::PgBouncer qw(start_pgbouncer);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;
my $columns = 'id bigint PRIMARY KEY DEFAULT idgen_next(), note text';

sub session { return Idgen::Session->new($node, 'postgres', 'app'); }

sub as_app
{
	my ($sql) = @_;
	return $node->sql("SET ROLE app; $sql");
}

sub create
{
	my ($table, @consumers) = @_;
	return as_app("CREATE TABLE $table ($columns); " . join '', map { "SELECT idgen_create_consumer('$table', '$_');" } @consumers);
}

sub delivery
{
	create('outbox');
	insert_notes($node, 'outbox', qw(a b c));
	is(as_app(q{SELECT idgen_create_consumer('outbox', name) FROM unnest('{mailer, audit}'::text[]) name}), "t\nt", 'a plain owner creates consumers');
	is(consume($node, 'outbox', 'mailer', 'max_rows => 2'), 'a b', 'a consumer starts at the first row, and gets max_rows');
	is(as_app(q{SELECT idgen_create_consumer('outbox', 'mailer')}), 'f', 'creating a consumer again returns false');
	is($node->sql('BEGIN; ' . consume_sql('outbox', 'mailer') . '; ROLLBACK'), 'c', 'a consumer goes on where it was');
	is(consume($node, 'outbox', 'mailer'), 'c', 'a rollback delivers the rows again');
	is($node->sql('BEGIN; ' . consume_sql('outbox', 'mailer') . '; SELECT pg_current_xact_id_if_assigned() IS NULL'), "\nt",
		'a call that finds nothing writes nothing');
	is($node->sql('BEGIN; ' . (consume_sql('outbox', 'audit', 1) . ';') x 2 . 'COMMIT'), "a\nb",
		'consumers of different names are independent, and a transaction can take two batches');

	my $worker = session();
	$worker->sql('BEGIN; ' . consume_sql('outbox', 'audit'));
	$node->crash;
	$node->start;
	is(consume($node, 'outbox', 'audit', q{wait => '1 min'}), 'c', 'a crash delivers the uncommitted batch again');

	as_app('ALTER TABLE outbox ADD doomed int; ALTER TABLE outbox DROP doomed');
	$worker = session();
	insert_notes($node, 'outbox', qw(d e));
	$worker->sql(consume_sql('outbox', 'mailer', q{1, wait => '1 min'}));
	as_app('ALTER TABLE outbox ADD extra int DEFAULT 7');
	is($worker->sql(q{SELECT note, extra FROM idgen_consume(NULL::outbox, 'mailer', wait => '1 min')}), 'e|7', 'a session follows added and dropped columns');

	as_app(q{CREATE TABLE twins (id bigint NOT NULL DEFAULT idgen_next(), note text); CREATE INDEX ON twins (id);
	         INSERT INTO twins VALUES (-5, 'negative'), (0, 'zero'), (1, 'twin'), (1, 'twin'); SELECT idgen_create_consumer('twins', 'all')});
	is(consume($node, 'twins', 'all', 3), 'negative zero twin twin', 'keys below zero are delivered, and equal keys come in one batch');
	return;
}

sub rivals
{
	my ($one, $two) = (session(), session());

	create('jobs', qw(worker other));
	insert_notes($node, 'jobs', 1 .. 6);
	is($one->sql('BEGIN; ' . consume_sql('jobs', 'worker', 2)), '1 2', 'the first of two sessions of a consumer takes a batch');
	is($two->sql(consume_sql('jobs', 'worker', 2)), '', 'a second session of a consumer gets nothing while the first has a batch');
	is($two->sql(consume_sql('jobs', 'other', 2)), '1 2', 'a consumer does not wait for the batch of another consumer');
	$two->start('BEGIN; ' . consume_sql('jobs', 'worker', q{2, wait => '1 min'}));
	wait_until_waiting($node, $two);
	$one->sql('COMMIT');
	is($two->finish, '3 4', 'a waiting rival gets the next batch after a commit');
	$one->start(consume_sql('jobs', 'worker', q{2, wait => '1 min'}));
	wait_until_waiting($node, $one);
	$two->sql('ROLLBACK');
	return is($one->finish, '3 4', 'a waiting rival gets the same batch after a rollback');
}

sub waiting
{
	my ($worker, $writer) = (session(), session());

	create('events', 'worker');
	is($node->sql(consume_sql('events', 'worker', q{wait => '50 ms'}) . q{ \; SELECT clock_timestamp() - now() >= '50 ms'}), "\nt",
		'a wait ends empty, and not early');

	$writer->sql(q{BEGIN; INSERT INTO events (note) VALUES ('slow')});
	insert_notes($node, 'events', 'fast');
	$worker->start(consume_sql('events', 'worker', q{wait => '1 h'}));
	wait_until_waiting($node, $worker);
	ok($worker->is_busy(0.2), 'a consumer waits while an earlier ID is uncommitted');
	$writer->sql('COMMIT');
	is($worker->finish, 'slow fast', 'a wait returns the rows once the horizon moves');

	$writer->sql('BEGIN; SELECT idgen_next()');
	insert_notes($node, 'events', 'held');
	$worker->start(consume_sql('events', 'worker', q{wait => '1 h'}));
	wait_until_waiting($node, $worker);
	$writer->sql('ROLLBACK');
	is($worker->finish, 'held', 'a wait needs no second insert to notice that a holder has ended');

	$worker->start(consume_sql('events', 'worker', q{wait => '1 h'}));
	wait_until_waiting($node, $worker);
	is($node->error_of(q{SET lock_timeout = '20 s'; BEGIN; LOCK events, events_positions; COMMIT}), '', 'a waiting consumer keeps no lock');

	$writer->sql('BEGIN; LOCK events');
	wait_until_blocked($node, $worker);
	is($node->error_of('BEGIN; LOCK events_positions NOWAIT; COMMIT'), '',
		'a consumer that waits for its table has not locked the positions, and so cannot deadlock with DDL');
	$writer->sql('COMMIT');
	wait_until_waiting($node, $worker);
	as_app(q{SELECT idgen_drop_consumer('events', 'worker')});
	$worker->finish;
	like($worker->error, qr/^$|does not exist/, 'a wait ends when its consumer is dropped');
	return;
}

# The gate holds the statement between its snapshot and the call.
sub joined
{
	my ($gate, $worker) = (session(), session());
	my $join = q{SELECT string_agg(j.note, ' ') FROM idgen_consume(NULL::joined, 'worker', (SELECT 9 FROM pg_advisory_xact_lock(1))) c
	             JOIN joined j USING (id)};

	create('joined', 'worker');
	insert_notes($node, 'joined', 'early');
	$gate->sql('SELECT pg_advisory_lock(1)');
	$worker->start($join);
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	insert_notes($node, 'joined', 'late');
	$gate->sql('SELECT pg_advisory_unlock(1)');
	is($worker->finish, 'early', 'a batch ends before a row that the rest of its statement cannot see');
	is($worker->sql($join), 'late', 'the next batch has the row that the join could not see');

	my $batch = q{idgen_consume(NULL::joined, 'worker', wait => '1 h')};
	my %statements = (
		join => "SELECT p.note FROM $batch c JOIN partners p USING (id)",
		update => "UPDATE partners p SET note = p.note FROM $batch c WHERE p.id = c.id RETURNING p.note",
		filter => "SELECT note FROM $batch WHERE has_partner(id)",
		output => "SELECT partner_note(id) FROM $batch",
		function => 'SELECT * FROM partnered()',
		insert => "INSERT INTO copies SELECT * FROM $batch RETURNING note");

	as_app(
		qq{CREATE TABLE partners (LIKE joined); CREATE TABLE copies (LIKE joined);
		   CREATE FUNCTION partner_note(k bigint) RETURNS text STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT note FROM partners WHERE id = k); END';
		   CREATE FUNCTION has_partner(k bigint) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN partner_note(k) IS NOT NULL; END';
		   CREATE FUNCTION partnered() RETURNS SETOF text LANGUAGE sql AS \$\$$statements{filter}\$\$});
	for my $name (sort keys %statements)
	{
		wait_until_waiting($node, $worker->start($statements{$name}));
		$node->sql("WITH new AS (INSERT INTO joined (note) VALUES ('$name') RETURNING *) INSERT INTO partners TABLE new");
		is($worker->finish, '', "a waiting $name ends empty, since it cannot see the partner of the new row");
		is($worker->sql($statements{$name}), $name, "the next $name gets the row");
	}

	$worker->sql('BEGIN; SELECT FROM partners');
	for my $plain ("SELECT * FROM $batch", qq{select id,"note"\nfrom public.idgen_consume(null::public.joined, 'worker', 5, interval '1 h')})
	{
		wait_until_waiting($node, $worker->start($plain));
		my $id = insert_notes($node, 'joined', 'plain');
		is($worker->finish, "$id|plain", 'in a transaction that has read a table, the row that was waited for comes to ' . $plain =~ s/\n/ /r);
	}
	$worker->sql('COMMIT');
	return;
}

sub starting_and_moving
{
	create('log');
	as_app(q{INSERT INTO log VALUES (3, 'serial'), (idgen_bound(now() - interval '2 h'), 'old'), (idgen_bound(now() - interval '1 h'), 'bad')});
	my $last = insert_notes($node, 'log', 'new');
	my $bad = $node->sql(q{SELECT id FROM log WHERE note = 'bad'});
	my %starts = (
		'after => 3' => 'old bad new',
		"from_time => idgen_timestamp($bad)" => 'bad new',
		q{from_time => '-infinity'} => 'serial old bad new',
		"after => $last" => '');

	as_app(q{SELECT idgen_create_consumer('log', 'moved')});
	for my $start (sort keys %starts)
	{
		as_app("SELECT idgen_create_consumer('log', 'created', $start), idgen_move_consumer('log', 'moved', $start)");
		is(consume($node, 'log', $_), $starts{$start}, "a consumer that is $_ with " . $start =~ s/\d{4,}/ID/r) for qw(created moved);
		as_app(q{SELECT idgen_drop_consumer('log', 'created')});
	}
	is(as_app("SELECT idgen_move_consumer('log', 'moved', after => $bad)"), $last, 'a move returns the old position');
	is(as_app(q{SELECT idgen_drop_consumer('log', 'absent', if_exists => true)}), 'f', 'if_exists forgives a missing consumer');
	as_app(q{SELECT idgen_drop_consumer('log', 'moved')});
	return is($node->sql(q{SELECT to_regclass('log_positions'), count(*) FROM pg_trigger WHERE tgrelid = 'log'::regclass}), '|0',
		'the last consumer takes its table and its triggers with it');
}

sub odd_names
{
	my $table = q{"Odd's %s"."a ""b"" $1"};
	my $literal = $table =~ s/'/''/gr;

	as_app(qq{CREATE SCHEMA "Odd's %s"; CREATE TABLE $table ("I %d" bigint PRIMARY KEY DEFAULT idgen_next(), note text);
	          SELECT idgen_create_consumer('$literal', 'it''s %s'); INSERT INTO $table (note) VALUES ('odd')});
	return is(consume($node, $table, q{it''s %s}), 'odd', 'names of schemas, tables, columns and consumers stay text');
}

sub refusals
{
	as_app(
		qq{CREATE TABLE nullable (id bigint UNIQUE DEFAULT idgen_next()); CREATE TABLE unindexed (id bigint NOT NULL DEFAULT idgen_next());
		   CREATE TABLE serial (id bigserial PRIMARY KEY); CREATE TABLE parent ($columns); CREATE TABLE child () INHERITS (parent);
		   CREATE TABLE parted ($columns) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT; CREATE VIEW shown AS TABLE outbox});
	my @cases = (
		[ q{idgen_create_consumer('nullable', 'c')}, qr/55000: .*SET NOT NULL/s ],
		[ q{idgen_create_consumer('unindexed', 'c')}, qr/55000: .*CREATE INDEX ON public.unindexed/s ],
		[ q{idgen_create_consumer('serial', 'c', key_column => 'id')}, qr/22023: .*idgen_migrate/s ],
		[ q{idgen_create_consumer('parent', 'c')}, qr/55000: .*inherit/s ],
		[ q{idgen_create_consumer('part', 'c')}, qr/55000: .*Consume table public.parted/s ],
		[ q{idgen_create_consumer('shown', 'c')}, qr/42809: .*not a table/ ],
		[ q{idgen_create_consumer('outbox', 'c ')}, qr/42602: invalid name/ ],
		[ q{idgen_create_consumer('outbox', '')}, qr/42602: invalid name/ ],
		[ q{idgen_create_consumer('outbox', NULL)}, qr/22004/ ],
		[ q{idgen_create_consumer('outbox', 'c', key_column => 'extra')}, qr/22023: .*go by column id/ ],
		[ q{idgen_create_consumer('outbox', 'c', 1, now())}, qr/22023: cannot give both/ ],
		[ q{idgen_create_consumer('outbox', 'c', from_time => 'tomorrow')}, qr/22023: .*in the future/ ],
		[ q{idgen_move_consumer('outbox', 'mailer', idgen_bound('tomorrow'))}, qr/55000: .*ahead of the new IDs/ ],
		[ q{idgen_move_consumer('outbox', 'mailer', NULL)}, qr/22004: .*-infinity/s ],
		[ q{idgen_move_consumer('outbox', 'Mailer', 0)}, qr/42704: .*no consumer 'Mailer'.*'audit', 'mailer'/s ],
		[ q{idgen_drop_consumer('outbox', 'Mailer')}, qr/42704: .*no consumer 'Mailer'/ ],
		[ q{idgen_consume(NULL::outbox, 'Mailer')}, qr/42704: .*no consumer 'Mailer'/ ],
		[ q{idgen_consume(NULL::outbox, NULL)}, qr/42704: .*no consumer NULL/ ],
		[ q{idgen_consume(NULL::parted, 'c')}, qr/55000: .*has no consumers.*idgen_create_consumer/s ],
		[ q{idgen_consume('outbox'::text, 'mailer')}, qr/42809: .*NULL::outbox/s ],
		[ q{idgen_consume('outbox'::regclass, 'mailer')}, qr/42809: .*as in NULL::outbox/s ],
		[ q{idgen_consume(NULL::outbox, 'mailer', 0)}, qr/22023: max_rows/ ],
		[ q{idgen_consume(NULL::outbox, 'mailer', wait => '-1 s')}, qr/22023: wait/ ]);

	like($node->error_of("SET ROLE app; SELECT $_->[0]"), $_->[1], "$_->[0] is refused") for @cases;
	like($node->error_of('BEGIN READ ONLY; ' . consume_sql('outbox', 'mailer')), qr/25006: cannot consume/, 'a read-only transaction cannot consume');
	like($node->error_of("BEGIN ISOLATION LEVEL REPEATABLE READ; $_"), qr/25000: .*READ COMMITTED/s, "REPEATABLE READ refuses $_")
	  for consume_sql('outbox', 'mailer'), q{SELECT idgen_drop_consumer('outbox', 'mailer')};
	return;
}

sub pooled
{
	my $directory = PostgreSQL::Test::Utils::tempdir_short();
	my $pgbouncer = start_pgbouncer(
		directory => $directory, port => 6432, user => 'app',
		database => 'postgres = ' . $node->connstr, setting => 'server_reset_query_always = 1');
	my $batch = sub {
		$node->sql('BEGIN; ' . consume_sql('pooled', 'worker', q{2, wait => '1 min'}) . "; @_",
			connstr => "host=$directory port=6432 user=app dbname=postgres");
	};

	create('pooled', 'worker');
	insert_notes($node, 'pooled', qw(a b c));
	is(join(', ', map { $batch->($_) } qw(COMMIT ROLLBACK COMMIT)), 'a b, c, c', 'a consumer works through PgBouncer in transaction mode');
	return $pgbouncer->finish('TERM');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA public TO app; GRANT CREATE ON DATABASE postgres TO app');
		$_->() for \&rivals, \&waiting, \&joined, \&starting_and_moving, \&odd_names, \&pooled, \&delivery, \&refusals;
	});

done_testing();
