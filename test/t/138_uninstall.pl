# idgen_uninstall leaves nothing of idgen's, and takes nothing of the user's, in each form of installation.
use strict;
use warnings FATAL => 'all';

use Idgen::Installation qw(in_each_form);
use Test::More;

my $uninstall = 'CALL idgen_uninstall()';
my $application = <<'SQL';
CREATE TABLE orders (id bigserial PRIMARY KEY);
COMMENT ON CONSTRAINT orders_pkey ON orders IS 'my own words';
CREATE TABLE lines (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY, order_id int);
CREATE FUNCTION idgen_timestamp(mine uuid) RETURNS int RETURN 1;
CREATE FUNCTION idgen_mine() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE VIEW idgen_my_view AS SELECT idgen_mine();
SQL

# What a user can hang on idgen, and how the refusal names it
my @uses = (
	[ 'a default', 'CREATE TABLE t (id bigint DEFAULT idgen_next())', 'default value for column id of table public.t' ],
	[ 'a generated column', 'CREATE TABLE t (id bigint, at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED)', 'column at of table public.t' ],
	[ 'an index', 'CREATE INDEX by_time ON orders (idgen_timestamp(id))', 'index public.by_time' ],
	[ "a column of a view's type", 'CREATE TABLE t (status idgen_status)', 'column status of table public.t' ],
	[ 'a table in the internal schema', 'RESET SESSION AUTHORIZATION; CREATE TABLE idgen_internal.t (); SET ROLE owner', 'table idgen_internal.t' ],
	[ 'a consumer', q{CREATE TABLE t (id bigint PRIMARY KEY); SELECT idgen_create_consumer('t', 'reader', key_column => 'id')}, qr/on table public[.]t|of table public[.]t_positions/ ],
	[ 'a partitioning policy', q{CREATE TABLE t (id bigint) PARTITION BY RANGE (id); SELECT idgen_set_partitioning('t', '1 day')}, 'on table public.t' ]);

sub refusals
{
	my ($database) = @_;
	my $caller = q{CREATE FUNCTION caller() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN IDGEN_NEXT (); END'};

	for (@uses)
	{
		my ($name, $sql, $dependent) = @$_;
		my $pattern = ref $dependent ? $dependent : quotemeta $dependent;

		like($database->error_of("BEGIN; $sql; $uninstall"), qr/2BP01: cannot uninstall idgen.*$pattern depends on.*HINT: +Give each key/s,
			"$name stops the uninstall");
	}
	like($database->error_of("BEGIN; $caller; $uninstall"), qr/55000: .*Routine public[.]caller[(][)] names IDGEN_NEXT.*force => true/s,
		'a function that calls idgen by name stops the uninstall');
	is($database->error_of("BEGIN; $caller; CALL idgen_uninstall(force => true); SELECT 'caller'::regproc"), '',
		'a forced uninstall leaves a function that calls idgen by name in place');
	like($database->error_of("BEGIN; $caller; CALL idgen_uninstall(NULL)"), qr/22004/, 'a null force does not force the uninstall');
	like($database->error_of('BEGIN; ' . $uses[0][1] . '; CALL idgen_uninstall(force => true)'), qr/2BP01/, 'a forced uninstall drops no default');
	like($database->error_of("RESET SESSION AUTHORIZATION; SET ROLE pg_monitor; $uninstall"), qr/42501: must be owner.*as role owner/s, 'another role cannot uninstall');

	my $busy = $database->copy('CREATE TABLE narrow (id serial PRIMARY KEY)');
	$busy->interrupt(q{CALL idgen_migrate('narrow', 'id')});
	return like($busy->error_of($uninstall), qr/55000: .*table public[.]narrow is unfinished/s, 'an unfinished migration stops the uninstall');
}

sub uninstall
{
	my ($empty) = @_;
	my $database = $empty->copy($application);
	my $before = $database->objects;

	$database->sql($database->install);
	my $installed = $database->objects;
	refusals($database);
	is_deeply($database->objects, $installed, 'a refused uninstall changes nothing');

	$database->sql(
		q{SELECT idgen_accept_finding('lines.order_id'); CALL idgen_migrate_all(); INSERT INTO orders DEFAULT VALUES;
		  CALL idgen_revert('orders', 'id'); CALL idgen_revert('lines', 'id')});
	like(join("\n", @{ $database->objects }), qr/^idgen key /m, 'an adoption leaves notes in comments');

	my $restored = $empty->copy;
	$restored->sql($database->copy('CALL idgen_remove_tools()')->dump_text);
	$restored->sql($uninstall);
	is_deeply($restored->objects, $before, 'nothing is left in the restored dump of a database without the tools');

	like($database->messages_of($uninstall), qr/\A.*NOTICE: +removed \w+ from this database\z/, 'the uninstall reports in one line');
	is_deeply($database->objects, $before, "the uninstall leaves nothing of idgen, and the user's objects and comments stay");
	is($database->sql(q{SELECT col_description('lines'::regclass, 2) IS NULL}), 't', 'the uninstall removes the note of an accepted finding');
	is($database->sql('INSERT INTO orders DEFAULT VALUES; SELECT min(id), max(id) > 2^31 FROM orders'), '1|t',
		'after the uninstall rows keep their IDs, and new ones get serial keys');
	like($database->error_of($uninstall), qr/42883: procedure idgen_uninstall[(][)] does not exist/, 'a second uninstall finds nothing to run');
	return is($database->error_of($database->install . '; SELECT idgen_next()'), '', 'idgen can be installed again');
}

in_each_form(\&uninstall);

done_testing();
