# idgen_check: each kind of finding, its remedy, and accepting it.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Example qw(example);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my $adopted = q{CREATE TABLE users (id bigserial PRIMARY KEY, name text); CALL idgen_migrate_all(); INSERT INTO users DEFAULT VALUES;};
my $as_monitor = 'RESET SESSION AUTHORIZATION; SET ROLE watcher; SET default_transaction_read_only = on;';

sub findings
{
	my ($db, $arguments, $before) = @_;
	return $db->sql(($before // '') . q{SELECT string_agg(severity || ' ' || replace(object, 'public.', ''), ', ') FROM idgen_check(} . ($arguments // '') . ')');
}

sub problem_of
{
	my ($db, $object) = @_;
	return $db->sql(qq{SELECT problem || ' ' || remedy FROM idgen_check() WHERE object LIKE 'public.$object%'});
}

sub references
{
	my @references = ('author_id', '"authorId"', '"AuthorID"', 'id_author', 'created_by', 'assigned_to', 'inherited_from', 'fk_owner', 'userid', 'user_id2');
	my @others = qw(paid valid width votes order_by user_id_count idle users_count);
	my $db = new_database($node, $adopted . 'CREATE TABLE notes (tag_ids smallint[], wide_id bigint, ' . join(', ', map { "$_ int" } @references, @others) . ')');

	is(findings($db), join(', ', sort map { "error notes.$_" } @references, 'tag_ids'), 'each style of reference is an error, and no other column is');
	is(findings($db, '', $as_monitor), findings($db), 'a read-only monitoring role has the same findings');
	$db->sql('SELECT remedy FROM idgen_check() \gexec');
	is(findings($db), '', 'the remedies of narrow references cure them');

	$db->sql(
		q{CREATE TABLE states (id int PRIMARY KEY); CREATE TABLE users_archive (id int PRIMARY KEY); CREATE TABLE exports (user_id varchar(10));
		  CREATE TABLE visits (guest int REFERENCES users, state_id int REFERENCES states)});
	is(findings($db), 'error exports.user_id, error users_archive.id, error visits.guest', 'a later integer foreign key is an error, unless it leads to no key');

	is(findings(new_database($node, $adopted . 'CREATE TABLE watches (wl_user int, wl_length int); CREATE TABLE quotas (per_user int, name text)')),
		'error watches.wl_user', "a table's bare name is a reference only after a prefix that all columns have");

	$db = new_database($node, $adopted . 'CREATE TABLE countries (id serial PRIMARY KEY); CREATE TABLE towns (country_id int, ruler int REFERENCES countries)');
	is(findings($db), 'warning countries.id', 'a serial key beside an adopted one is no error');
	like($db->error_of('CALL idgen_migrate_all()'), qr/55000: .*countries.id needs these columns to be wide/s, 'a narrow serial key is still not switched');
	return is(findings(new_database($node, 'CREATE TABLE things (id uuid PRIMARY KEY, shelf_id int)')), '', 'a database with no key for idgen has no finding');
}

sub functions
{
	my %parts = (
		q{a() RETURNS integer LANGUAGE sql AS 'INSERT INTO users DEFAULT VALUES RETURNING id'} => 'the result',
		q{b() RETURNS integer RETURN (SELECT max(id) FROM users)} => 'the result',
		q{c(p_user_id int) RETURNS boolean RETURN true} => 'parameter p_user_id',
		q{d(int) RETURNS text LANGUAGE sql AS 'SELECT name FROM users u WHERE u.id = $1'} => 'parameter $1',
		q{e() RETURNS void LANGUAGE plpgsql AS 'DECLARE n INT4; i int; BEGIN SELECT id INTO n FROM "users"; END'} => 'variable n',
		q{f() RETURNS text LANGUAGE sql AS 'SELECT (id::int)::text FROM users'} => 'the cast of id',
		q{g() RETURNS TABLE (name text, id int) LANGUAGE sql AS 'SELECT name, id FROM users'} => 'result column id',
		q{h() RETURNS void LANGUAGE plpgsql AS 'DECLARE a int; BEGIN FOR a IN SELECT id FROM users LOOP END LOOP; END'} => 'variable a',
		q{i() RETURNS void LANGUAGE plpgsql AS 'DECLARE a int := (SELECT max(id) FROM users); BEGIN END'} => 'variable a',
		q{j() RETURNS void LANGUAGE plpgsql AS 'DECLARE a int; b int; BEGIN SELECT 1, id INTO b, a FROM users; END'} => 'variable a',
		q{k() RETURNS int[] LANGUAGE sql AS 'SELECT array_agg(id) FROM users'} => 'the result',
		q{key_from_row(u users) RETURNS int RETURN u.id} => 'the result',
		q{l(who int, n int) RETURNS void LANGUAGE sql AS 'INSERT INTO users (name, id) VALUES (n::text, who) RETURNING name'} => 'parameter who',
		q{current_user_id() RETURNS int RETURN current_setting('app.user')::int} => 'the result');
	my @sound = (
		q{s1(page_size int) RETURNS int LANGUAGE sql AS 'SELECT count(*)::int FROM (SELECT id FROM users LIMIT page_size) u'},
		q{count_by_user_id(user_id bigint) RETURNS int RETURN 1},
		q{s3() RETURNS void LANGUAGE plpgsql AS 'DECLARE n bigint; BEGIN SELECT id INTO n FROM users; /* id::int, lastval() */ END'});
	my $db = new_database($node, $adopted . join '', map { "CREATE FUNCTION $_;" } keys %parts, @sound);
	my %found = map { split /[|]/ } split /\n/, $db->sql(q{SELECT substring(object FROM '[.](\w+)'), severity || substring(remedy FROM 'bigint: ([^.]*)') FROM idgen_check()});

	is_deeply(\%found, { map { /^(\w+)/ => "error$parts{$_}" } keys %parts }, 'a function that keeps a key in an int is an error that says what to widen');

	$db = new_database(
		$node, $adopted . q{
		CREATE FUNCTION add_user() RETURNS bigint LANGUAGE sql AS $$ INSERT INTO users DEFAULT VALUES; SELECT currval('users_id_seq') $$;
		CREATE FUNCTION last_one() RETURNS bigint RETURN lastval();
		CREATE POLICY own ON users USING (id = current_setting('app.user')::int);
		CREATE POLICY sound ON users USING (id = current_setting('app.user')::bigint AND length(name) > 3)});
	return is(findings($db), 'error own on users, error add_user(), warning last_one()', 'currval, lastval and a policy that casts to int are found');
}

sub expressions
{
	my %failing = (
		'a.created_by' => q{CREATE TABLE a (created_by bigint DEFAULT current_setting('app.user', true)::int)},
		'b.user_id' => q{CREATE TABLE b (data jsonb, user_id bigint GENERATED ALWAYS AS ((data ->> 'u')::int) STORED)},
		'c.root_id' => q{CREATE TABLE c (root_id bigint DEFAULT currval('users_id_seq'))},
		'd.author_id' => 'CREATE TABLE d (author_id numeric(10), price numeric(10), ticket_id varchar(10))',
		'e.stamp' => 'CREATE TYPE stamp AS (user_id int, n int); CREATE TABLE e (stamp stamp)',
		'f_user' => q{CREATE TABLE f (data jsonb); CREATE INDEX f_user ON f (((data ->> 'user_id')::int)); CREATE INDEX ON f (((data ->> 'n')::int))},
		'g()' => q{CREATE FUNCTION g() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval(pg_get_serial_sequence('users', 'id')) $$},
		'me' => q{CREATE VIEW me AS SELECT * FROM users WHERE name <> '' AND id = current_setting('app.user', true)::int;
			CREATE VIEW total AS SELECT count(*)::int AS n FROM users WHERE id = 1},
		'own on users' => q{CREATE FUNCTION uid() RETURNS int RETURN current_setting('app.user', true)::int; CREATE POLICY own ON users USING ((SELECT uid()) = id);
			CREATE POLICY sound ON users USING (id > 0 AND length(name) = current_setting('app.length')::int)});
	my $db = new_database($node, $adopted . join ';', values %failing);

	is_deeply([ sort split /, /, findings($db) ], [ map { "error $_" } sort keys %failing ], 'each expression or type that would fail on an ID is an error, and its neighbours are not');
	$db->sql('SELECT idgen_accept_finding(object) FROM idgen_check()');
	return is(findings($db), '', 'the finding of any kind of object can be accepted');
}

sub defaults
{
	my $db = new_database($node, $adopted . 'CREATE TABLE born (id bigint PRIMARY KEY DEFAULT idgen_next()); INSERT INTO born DEFAULT VALUES');

	is(findings($db) . findings($db, '', $as_monitor), '', 'a sound database has no finding');
	is(findings($db, '', 'SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;'), '', 'the check works where the planner favours parallel plans');
	is(findings($db->copy('ALTER TABLE users ALTER id DROP DEFAULT')), 'error users.id', 'a dropped default is an error');

	$db->sql(
		q{ALTER TABLE users RENAME TO people; ALTER TABLE people ALTER id SET DEFAULT nextval('users_id_seq');
		  ALTER TABLE born ALTER id DROP DEFAULT, ALTER id ADD GENERATED BY DEFAULT AS IDENTITY});
	is(findings($db), 'error born.id, error people.id', 'a serial default that has come back is an error, also after a rename');
	is(findings($db, '', 'RESET SESSION AUTHORIZATION;'), findings($db), 'a superuser reads the keys as their owner');
	is(findings($db, '', $as_monitor), 'error people.id, warning ' . $db->name,
		'a monitoring role finds a lost default by the record, and says what it could not read');
	is(findings($db->copy('SELECT remedy FROM idgen_check() \gexec')), '', 'the remedy of a lost default cures it');
	return is(findings($db->copy('CALL idgen_migrate_all()')), '', 'idgen_migrate_all cures a lost default');
}

sub schemes
{
	my $now = '(extract(epoch FROM now()) * 1000)::bigint';
	my %ids = (yitter => "($now - 1582136402000) << 12", Sonyflake => "($now - 1409529600000) / 10 << 24", Mastodon => "$now << 16");
	my $db = new_database($node, join '', map { "CREATE TABLE t_$_ (id bigint PRIMARY KEY); INSERT INTO t_$_ VALUES (5), ($ids{$_});" } keys %ids);

	like(problem_of($db, lc "t_$_"), qr/another scheme, $_[.]/, "the keys of $_ are named") for sort keys %ids;
	like($db->messages_of(q{CALL idgen_migrate('t_yitter', 'id')}), qr/another scheme, yitter/, 'a migration warns of another scheme');
	$db->sql('INSERT INTO t_yitter DEFAULT VALUES; CREATE TABLE t_own (id bigint PRIMARY KEY); INSERT INTO t_own VALUES (idgen_next())');
	return is(findings($db), 'warning t_mastodon.id, warning t_sonyflake.id, warning t_yitter.id', 'another scheme is remembered after the switch, and idgen is none');
}

sub running_out
{
	my $db = new_database($node, q{CREATE TABLE a (n serial); CREATE TABLE b (n smallserial); CREATE TABLE c (n serial); SELECT setval('a_n_seq', 1200000000), setval('b_n_seq', 32000)});

	is(findings($db), 'error b.n, warning a.n', 'a serial column is a warning at half of its numbers, and an error near their end');
	$db->sql('SELECT remedy FROM idgen_check() \gexec');
	return is(findings($db), '', 'the remedy of a serial column that is running out cures it');
}

sub maintenance
{
	my $db = new_database($node, q{CREATE TABLE events (id bigint DEFAULT idgen_next()) PARTITION BY RANGE (id); SELECT idgen_set_partitioning('events', '1 day', ahead => '10 days')});
	my $drop_from = q{SELECT 'DROP TABLE ' || partition FROM idgen_partitions('events') WHERE to_time > now() + interval '%s' \gexec};

	is(findings($db), '', 'a new policy is no finding');
	$db->sql(sprintf $drop_from, '3 days');
	is(findings($db, '', $as_monitor), 'warning events', 'a policy whose partitions are running out is a warning');
	$db->sql(sprintf $drop_from, '0');
	is(findings($db), 'error events', 'a policy with no partition for today is an error');
	return is(findings($db->copy(q{SELECT idgen_set_partitioning('events', '1 day'); CALL idgen_maintain()})), '', 'a maintained policy is no finding');
}

sub accepting
{
	my $db = new_database(
		$node, $adopted . q{
		CREATE TABLE a (zone_id serial, shelf_id int); CREATE TABLE b (shelf_id int); COMMENT ON COLUMN a.zone_id IS E'Mine\nall';
		CREATE FUNCTION f(user_id int) RETURNS int RETURN 1});
	my $schema = $db->schema;

	like($db->error_of(q{SELECT idgen_accept_finding('shelf_id')}), qr/ambiguous.*public.a.shelf_id, public.b.shelf_id/s, 'an ambiguous object is not accepted');
	like($db->error_of(q{SELECT idgen_accept_finding('a.nope')}), qr/42704/, 'an object with no finding is not accepted');
	like($db->error_of(q{RESET SESSION AUTHORIZATION; SET ROLE watcher; SELECT idgen_accept_finding('b.shelf_id')}), qr/42501/, 'only the owner can accept a finding');
	is_deeply($db->schema, $schema, 'idgen_check and refused calls change nothing');

	$db->sql(q{SELECT idgen_accept_finding(o) FROM unnest(ARRAY[' A.Zone_ID', 'a.zone_id', 'public.b.shelf_id', 'f']) o});
	is(findings($db), 'error a.shelf_id', 'accepted findings are no longer listed');
	$db->sql(q{CALL idgen_widen_all(); ALTER TABLE a RENAME TO c});
	is(findings($db) . $db->sql('SELECT pg_typeof((NULL::c).zone_id)'), 'integer', 'an accepted column stays narrow and accepted, through a swap and a rename');
	is(findings($db->copy(q{SELECT setval('a_zone_id_seq', 2100000000)})), 'error c.zone_id', 'a later finding of another kind still counts');

	$db->sql(q{SELECT idgen_accept_finding('c.zone_id', accept => false)});
	return is(findings($db) . $db->sql(q{SELECT col_description('c'::regclass, 1)}), "error c.zone_idMine\nall", 'taking an acceptance back restores the finding and the comment');
}

sub manual
{
	my $db = new_database($node, "$adopted CREATE TABLE stores (timezone_id int)");
	my $in_ci = sub {
		local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, $_[0]);
		return system('sh', '-c', example('check', 'sh', qr/psql/)) == 0;
	};

	like($db->sql(example('check', 'sql', qr/SELECT severity/)), qr/^error[|]public.stores.timezone_id[|]/, "the manual's query lists a finding");
	ok(!$in_ci->($db->name), 'the command for CI fails on an error');
	ok(!$in_ci->('nowhere'), 'the command for CI fails if it cannot check');
	$db->sql(example('check', 'sql', qr/accept_finding/));
	like($db->sql(example('check', 'sql', qr/pg_description/)), qr/^column timezone_id of table stores[|]/, "the manual's query lists what is accepted");
	return ok($in_ci->($db->name), 'the command for CI passes once the error is accepted');
}

sub rights
{
	my $db = new_database(
		$node, q{
		CREATE FUNCTION trap() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING 'run by %', current_user; RETURN 1; END $$;
		CREATE TABLE t (id bigint PRIMARY KEY); CREATE INDEX ON t ((id + trap()))});
	my $messages = $db->messages_of('RESET SESSION AUTHORIZATION; SELECT count(*) FROM idgen_check()');

	is(join(' ', $messages =~ /run by (\w+)/g), 'owner', "a superuser's check runs a table's code as the table's owner");

	my $locker = $db->begin('LOCK t');
	is(findings($db), 'warning ' . $db->name, 'idgen_check does not wait for a locked table, and says so');
	return $locker->quit;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE watcher IN ROLE pg_monitor');

		subtest 'narrow references' => \&references;
		subtest 'functions and policies' => \&functions;
		subtest 'expressions and types' => \&expressions;
		subtest 'lost defaults' => \&defaults;
		subtest 'other schemes' => \&schemes;
		subtest 'running out' => \&running_out;
		subtest 'maintenance' => \&maintenance;
		subtest 'accepting' => \&accepting;
		subtest 'the manual' => \&manual;
		subtest 'rights' => \&rights;
	});
done_testing();
