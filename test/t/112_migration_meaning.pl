# Definitions mean the same after a table is widened or partitioned, though some cannot name their operators' schema.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my %routes = (
	'idgen_migrate' => [ 'serial', migrate() ],
	'the locking plan' => [ 'serial', q{SELECT statement FROM idgen_migration_plan('orders', 'id') \gexec} ],
	'idgen_partition_table' => [ 'bigint NOT NULL DEFAULT idgen_next()', q{CALL idgen_partition_table('orders', '1 day')} ]);

# Later sessions lack the types' schema on their path.
sub shop
{
	my ($key, $definitions) = @_;

	return new_database(
		$node, qq{
		CREATE SCHEMA types; GRANT USAGE ON SCHEMA types TO PUBLIC; CREATE EXTENSION citext SCHEMA types; CREATE EXTENSION hstore SCHEMA types;
		SET search_path = public, types;
		CREATE TABLE orders (id $key, email citext, tags hstore DEFAULT '', edits int DEFAULT 0, note text COLLATE "POSIX");
		CREATE TABLE people (email citext);
		INSERT INTO orders (id, email) VALUES (1, 'ceo'), (2, 'ann'), (3, 'bob'); INSERT INTO people VALUES ('ANN');
		CREATE FUNCTION count_edit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.edits := NEW.edits + 1; RETURN NEW; END';
		$definitions});
}

sub after_route
{
	my ($route, $definitions) = @_;
	my ($key, $call) = @{ $routes{$route} };
	my $db = shop($key, $definitions);

	unlike($db->messages_of($call), qr/could not be tried/, "$route tries every definition");
	is($db->key_type . $db->leftovers, 'bigint', "$route ends");
	return $db;
}

# Without its own operators, citext compares as text, and nothing fails.  Each definition reads the key, so that every route makes it again.
sub silent_changes
{
	my ($route) = @_;
	my $insert = 'INSERT INTO orders (id, email, edits) VALUES';
	my $db = after_route(
		$route, q{
		ALTER TABLE orders ADD CHECK (id > 0 AND email IS DISTINCT FROM 'ROOT'), ENABLE ROW LEVEL SECURITY; GRANT SELECT ON orders TO web;
		CREATE POLICY no_boss ON orders USING (id > 0 AND email IS DISTINCT FROM 'CEO');
		CREATE UNIQUE INDEX one_address ON orders (id, nullif(email, ''));
		CREATE UNIQUE INDEX one_staff ON orders (id) WHERE email IS NOT DISTINCT FROM 'BOB' OR edits = 9;
		CREATE VIEW known AS SELECT id FROM orders JOIN people USING (email);
		CREATE VIEW above_known AS SELECT id FROM known JOIN orders USING (id) NATURAL JOIN people;
		CREATE VIEW titles AS SELECT id, CASE email WHEN 'CEO' THEN 'boss' END AS title FROM orders});

	is($db->as_superuser('SET ROLE web; SELECT array_agg(id ORDER BY id) FROM orders'), '{2,3}', "$route keeps a policy's row hidden");
	is($db->sql('TABLE known'), 2, "$route keeps JOIN USING");
	is($db->sql('TABLE above_known'), 2, "$route keeps NATURAL JOIN in a view on a view");
	is($db->sql('SELECT title FROM titles WHERE id = 1'), 'boss', "$route keeps CASE");
	like($db->error_of("$insert (2, 'Ann', 0)"), qr/23505/, "$route keeps NULLIF in a unique index");
	like($db->error_of("$insert (3, 'eve', 9)"), qr/23505/, "$route keeps the predicate of a unique index");
	like($db->error_of("$insert (9, 'root', 0)"), qr/23514/, "$route keeps a check");
	return is($db->sql('SELECT collation for (note) FROM orders LIMIT 1'), '"POSIX"', "$route keeps a collation");
}

# Without its own operators, hstore cannot be compared at all.
sub conditions_and_bodies
{
	my ($route) = @_;
	my $db = after_route(
		$route, q{
		ALTER TABLE orders ADD is_boss boolean GENERATED ALWAYS AS (email IS NOT DISTINCT FROM 'CEO') STORED;
		CREATE VIEW tagged AS SELECT id, nullif(tags, '') AS tags FROM orders;
		CREATE FUNCTION others() RETURNS bigint RETURN (SELECT count(id) FROM orders WHERE email IS DISTINCT FROM 'ANN');
		CREATE TRIGGER tags_changed BEFORE UPDATE ON orders FOR EACH ROW
			WHEN (NEW.id > 0 AND OLD.tags IS DISTINCT FROM NEW.tags) EXECUTE FUNCTION count_edit();
		CREATE TRIGGER email_changed BEFORE UPDATE ON orders FOR EACH ROW
			WHEN (OLD.email IS DISTINCT FROM NEW.email) EXECUTE FUNCTION count_edit()});

	is($db->sql('SELECT others()'), 2, "$route keeps a standard body");
	is($db->sql(q{INSERT INTO orders (id, email) VALUES (9, 'Ceo') RETURNING is_boss}), 't', "$route keeps a generated column");
	is($db->sql(q{UPDATE orders SET email = 'ANN' WHERE id = 2 RETURNING edits}), 0, "$route keeps a trigger's condition on citext");
	is($db->sql(q{UPDATE orders SET tags = 'a=>b' WHERE id = 2 RETURNING edits}), 1, "$route keeps a trigger's condition on hstore");
	return is($db->sql('SELECT count(tags) FROM tagged'), 1, "$route keeps NULLIF on hstore");
}

# No search_path finds both operators of this policy, since each schema has the other's too.
sub changed_meaning
{
	my ($route) = @_;
	my ($key, $call) = @{ $routes{$route} };
	my $db = new_database(
		$node, qq{
		CREATE TABLE orders (id $key); CREATE SCHEMA a; CREATE SCHEMA b; CREATE TYPE size AS ENUM ('s'); CREATE TYPE tint AS ENUM ('t');
		ALTER TABLE orders ADD size size DEFAULT 's', ADD tint tint DEFAULT 't'; INSERT INTO orders (id) VALUES (1);} . q{
		CREATE FUNCTION yes(size, size) RETURNS boolean RETURN true; CREATE FUNCTION no(size, size) RETURNS boolean RETURN false;
		CREATE FUNCTION yes(tint, tint) RETURNS boolean RETURN true; CREATE FUNCTION no(tint, tint) RETURNS boolean RETURN false;
		CREATE OPERATOR a.= (FUNCTION = yes, LEFTARG = size, RIGHTARG = size); CREATE OPERATOR b.= (FUNCTION = yes, LEFTARG = tint, RIGHTARG = tint);
		SET search_path = public, a, b;
		CREATE POLICY hide ON orders USING (id > 0 AND (size IS DISTINCT FROM 's' OR tint IS DISTINCT FROM 't'));
		CREATE OPERATOR b.= (FUNCTION = no, LEFTARG = size, RIGHTARG = size); CREATE OPERATOR a.= (FUNCTION = no, LEFTARG = tint, RIGHTARG = tint);
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY; GRANT SELECT ON orders TO web});
	my $before = $db->schema;

	like($db->error_of($call =~ s/[)]$/, dry_run => true)/r), qr/55000: .*\bhide\b/s, "the dry run of $route refuses a policy that would change")
	  if $call =~ /^CALL/;
	like($db->error_of($call), qr/55000: .*\bhide\b/s, "$route refuses a policy that would change");
	is($db->as_superuser('SET ROLE web; SELECT count(*) FROM orders'), 0, "the row stays hidden after $route has refused");
	return is_deeply($db->schema, $before, "$route changes nothing when it refuses");
}

sub materialized_view
{
	my $db = after_route('idgen_migrate', 'CREATE MATERIALIZED VIEW kept AS SELECT id FROM orders JOIN people USING (email)');

	return is($db->sql('REFRESH MATERIALIZED VIEW kept; SELECT id, pg_typeof(id) FROM kept'), '2|bigint', 'a materialized view keeps JOIN USING');
}

sub failing_definitions
{
	my $db = shop(
		'serial', q{
		CREATE VIEW cents AS SELECT id * 100 FROM orders WHERE tags IS NOT DISTINCT FROM '';
		CREATE TRIGGER big BEFORE UPDATE ON orders FOR EACH ROW WHEN (NEW.id * 100 > 0 AND OLD.tags IS DISTINCT FROM NEW.tags) EXECUTE FUNCTION count_edit()});
	my $error = $db->error_of(migrate('dry_run => true'));

	like($error, qr/$_ .*fails on an ID: bigint out of range/, "an overflow beside hstore is found: $_") for 'View public.cents', 'Trigger big';
	return;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE web');

		for my $route (sort keys %routes)
		{
			subtest "$route keeps citext's operators" => \&silent_changes, $route;
			subtest "$route keeps conditions and bodies" => \&conditions_and_bodies, $route;
			subtest "$route refuses another meaning" => \&changed_meaning, $route;
		}
		subtest 'a materialized view' => \&materialized_view;
		subtest 'definitions that fail on IDs' => \&failing_definitions;
	});
done_testing();
