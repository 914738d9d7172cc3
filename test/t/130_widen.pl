# idgen_widen: any integer columns become bigint, and no value or default changes.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my $types = q{SELECT string_agg(format_type(atttypid, NULL), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0 AND NOT attisdropped};
my $orders = q{
	CREATE TABLE orders (id serial PRIMARY KEY, number smallint GENERATED ALWAYS AS IDENTITY, "TagIds" int[], total int, note text);
	CREATE TABLE lines (order_id int REFERENCES orders);
	INSERT INTO orders ("TagIds", total) SELECT ARRAY[n, NULL, -n], n FROM generate_series(1, 50) n; INSERT INTO lines VALUES (1);};

sub columns
{
	my $db = new_database($node, "$orders SELECT setval('orders_id_seq', 2147483647), setval('orders_number_seq', 32767)");
	my $rows = $db->rows(qw(orders lines));
	my $call = q{CALL idgen_widen('orders', '{ID, " number ", tagids}')};

	like($db->messages_of($call =~ s/[)]$/, dry_run => true)/r), qr/widen column public.orders."TagIds".*widen sequence public.orders_id_seq/s, 'a dry run names the columns and sequences');
	is($db->key_type, 'integer', 'a dry run widens nothing');
	$db->sql($call);
	is($db->sql($types), 'bigint, bigint, bigint[], integer, text', 'the named columns are wide, in whatever case they were typed');
	is($db->rows(qw(orders lines)) . $db->leftovers, $rows, 'widening keeps every row, and leaves nothing behind');
	is($db->sql('INSERT INTO orders DEFAULT VALUES RETURNING id, number'), '2147483648|32768', 'a serial and an identity that had run out count on');
	like($db->error_of('INSERT INTO lines VALUES (99)'), qr/23503/, 'a narrow foreign key to the wide column still holds');
	like($db->messages_of($call), qr/wide already/, 'a second idgen_widen has nothing to do');

	$db->sql(q{CREATE TABLE half (id serial); ALTER TABLE half ALTER id TYPE bigint; SELECT setval('half_id_seq', 2147483647)});
	my $file = $db->sql(q{SELECT pg_relation_filenode('half')});
	$db->sql(q{CALL idgen_widen('half', '{id}')});
	return is($db->sql(q{INSERT INTO half DEFAULT VALUES RETURNING id, pg_relation_filenode('half')}), "2147483648|$file", 'the narrow sequence of a wide column is widened with no copy');
}

sub slips
{
	my $db = new_database($node, "$orders CREATE VIEW recent AS TABLE orders; CREATE TABLE parts (id int, n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF parts DEFAULT");
	my @slips = (
		[ q{'orders', '{nope}'}, qr/42703: column "nope"/ ],
		[ q{'orders', '{id, note}'}, qr/42804: .*note is not an integer column/ ],
		[ q{'orders', '{}'}, qr/22023: the list of columns is empty/ ],
		[ q{'orders', NULL}, qr/22004/ ],
		[ q{'orders', '{id, NULL}'}, qr/42703/ ],
		[ q{'orders', '{ctid}'}, qr/42703/ ],
		[ q{'recent', '{id}'}, qr/42809: public.recent is not a table/ ],
		[ q{'part', '{id}'}, qr/55000: .*inherited/ ],
		[ q{'parts', '{n}'}, qr/55000: .*partition key/s ]);

	like($db->error_of("CALL idgen_widen($_->[0])"), $_->[1], "idgen_widen($_->[0]) is refused") for @slips;
	like($db->copy(q{CREATE SEQUENCE s; ALTER TABLE orders ALTER total SET DEFAULT nextval('s')::int})->error_of(q{CALL idgen_widen('orders', '{total}')}),
		qr/55000: .*orders.total goes through a narrow integer/s, 'a column is refused if its default would still run out');
	like($db->error_of(q{RESET SESSION AUTHORIZATION; SET ROLE stranger; CALL idgen_widen('orders', '{id}')}), qr/42501/, 'a stranger may not widen a table');
	is($db->key_type . $db->leftovers, 'integer', 'refused calls of idgen_widen change nothing');
	return is($db->sql(q{CALL idgen_widen('parts', '{id}')}) . $db->key_type('part'), 'bigint', 'a partitioned table is widened with its partitions');
}

sub interruptions
{
	my $db = new_database($node, $orders);
	my $call = q{CALL idgen_widen('orders', '{id, total}')};

	$db->interrupt($call);
	$db->sql('INSERT INTO orders (total) VALUES (7)');
	my $undone = $db->copy(q{CALL idgen_undo_migration('orders')});
	is($undone->key_type . $undone->leftovers, 'integer', 'an interrupted widening can be undone');

	my $rows = $db->rows('orders');
	unlike($db->messages_of($call), qr/began to log/, 'an interrupted widening resumes with its copy');
	return is($db->key_type . $db->rows('orders') . $db->leftovers, "bigint$rows", 'a resumed widening has the rows that were written meanwhile');
}

# Each function works on the narrow table.
sub functions
{
	my $helper = q{CREATE FUNCTION is_paid(n int) RETURNS boolean RETURN true;};
	my %breaking = (
		'passes the column to a function of int' => q{() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM orders WHERE is_paid(id)'},
		'returns it by RETURN QUERY' => q{() RETURNS TABLE (note text, n int) LANGUAGE plpgsql AS $$
			BEGIN RETURN QUERY SELECT o.note, o.id FROM public.orders o; END $$},
		'uses it in a branch that no trial would take' => q{() RETURNS void LANGUAGE plpgsql AS $$
			DECLARE o orders%ROWTYPE; r record; -- the lock; see below
			BEGIN IF random() > 2 THEN SELECT * INTO o FROM orders; PERFORM pg_advisory_lock(1, o.id); END IF; END $$},
		'compares it with an array of int' => q{() RETURNS void LANGUAGE plpgsql AS $$
			DECLARE n bigint; BEGIN SELECT count(*) INTO n FROM orders WHERE ARRAY[id] <@ ARRAY[1, 2]; END $$});

	for my $name (sort keys %breaking)
	{
		my $db = new_database($node, "$orders $helper CREATE FUNCTION f $breaking{$name}; SELECT f()");

		like($db->error_of(q{CALL idgen_widen('orders', '{id}')}), qr/55000: .*Function public.f[(][)] fails on the wide columns/s, "widening is refused if a function $name");
		next unless $name =~ /RETURN QUERY/;
		like($db->error_of(migrate('dry_run => true')), qr/55000: .*bigint for its result column n/s, "a migration is refused if a function $name");
		like($db->error_of(q{CALL idgen_widen('orders', '{id}', force => true); SELECT f()}), qr/42804: structure of query/, 'a function that was forced past does break');
	}

	my $db = new_database(
		$node, $orders . q{
		CREATE FUNCTION f(wanted int) RETURNS TABLE (n bigint, total int) LANGUAGE plpgsql AS $$
			DECLARE r record; text text := 'a; select b';
			BEGIN FOR r IN SELECT * FROM orders LOOP NULL; END LOOP;
			RETURN QUERY SELECT o.id::bigint, o.total FROM orders o WHERE o.id = wanted; END $$});
	return is($db->sql(q{CALL idgen_widen('orders', '{id}'); SELECT * FROM f(3)}), '3|3', 'a function that takes either type is no obstacle');
}

sub one_key
{
	my $db = new_database(
		$node, q{
		CREATE TABLE users (id serial PRIMARY KEY); CREATE TABLE projects (id serial PRIMARY KEY);
		CREATE TABLE issues (id serial PRIMARY KEY, author_id int, parent_id int, project_id int, "closedByUserId" int, votes int);
		CREATE TABLE profiles (user_id bigint PRIMARY KEY); CREATE TABLE tokens (token_id bigint PRIMARY KEY)});
	my $call = q{CALL idgen_migrate('users', 'id')};

	for my $column (q{'issues', 'author_id'}, q{'issues', 'project_id'}, q{'profiles', 'user_id'})
	{
		like($db->error_of("CALL idgen_migrate($column)"), qr/55000: .*looks like a reference.*HINT: .*idgen_widen/s, "idgen_migrate($column) is refused, with idgen_widen as the hint");
	}
	is($db->copy->error_of(q{CALL idgen_migrate('issues', 'author_id', force => true)}), '', 'a reference can be switched by force');
	is($db->copy->error_of(q{CALL idgen_migrate('tokens', 'token_id')}), '', 'a primary key that is named after its own table is no reference');

	like($db->error_of($call), qr/55000: .*issues."closedByUserId" is named after the table/s, 'a key is refused while a narrow column is named after its table');
	like($db->copy->messages_of($call =~ s/[)]/, force => true)/r), qr/stay narrow.*closedByUserId/,
		'a forced migration warns of a narrow column that is named after its table');
	$db->sql(q{CALL idgen_widen('issues', '{closedByUserId}')});
	return is(join('|', $db->messages_of($call) =~ /stay narrow, but may hold the key: (.*?)[.]  /g), 'public.issues.author_id, public.issues.parent_id',
		'the other columns that may be references are listed once');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE stranger');

		subtest 'columns and sequences' => \&columns;
		subtest 'slips' => \&slips;
		subtest 'interruptions' => \&interruptions;
		subtest 'functions' => \&functions;
		subtest 'migrating one key' => \&one_key;
	});
done_testing();
