# The changelog's queries find what release 1.2 did to the tables that it widened.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More;

my ($compared_as_text, $at_risk, $doubled, $invented, $check, $set_aside, @untested) = doc_blocks('CHANGELOG.md', 'sql');
my $node = Idgen::Portable->create_empty('changelog', kind => 'idgen');

sub rows_of
{
	my ($query) = @_;
	return join '; ', sort split /\n/, $node->as_owner($query);
}

is(scalar @untested, 0, 'every query of the changelog is run');

$node->as_owner((run_command([qw(gzip -dc test/releases/1.2.0/idgen-portable.sql.gz)]))[0]);
$node->as_owner(
	q{CREATE EXTENSION citext;
	  CREATE TABLE orders (id serial PRIMARY KEY, email citext UNIQUE, note text, place int UNIQUE DEFERRABLE);
	  CREATE TABLE order_lines (order_id int REFERENCES orders, item text, author_id int, editor_id int);
	  CREATE TABLE people (email citext);

	  CREATE POLICY hiding ON orders USING (email IS DISTINCT FROM 'CEO@x');
	  CREATE UNIQUE INDEX filled ON orders (nullif(email, ''));
	  CREATE VIEW joined AS SELECT id FROM orders JOIN people USING (email);
	  ALTER TABLE orders ADD CONSTRAINT chosen CHECK (CASE email WHEN 'root@x' THEN false ELSE true END);
	  CREATE POLICY sound ON orders USING (email <> 'CEO@x');
	  CREATE VIEW sound AS SELECT id, nullif(note, '') FROM orders;

	  CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	  CREATE TRIGGER later AFTER UPDATE ON order_lines FOR EACH ROW EXECUTE FUNCTION nothing();
	  CREATE TRIGGER earlier BEFORE UPDATE ON order_lines FOR EACH ROW EXECUTE FUNCTION nothing();

	  INSERT INTO orders (email) VALUES ('ann@x');
	  INSERT INTO people VALUES ('ANN@x');
	  INSERT INTO order_lines VALUES (1, 'lamp'), (1, 'lamp'), (1, 'desk');
	  CALL idgen_migrate('orders', 'id');
	  CALL idgen_migrate('order_lines', 'author_id');
	  CREATE TABLE events_set_aside (id bigint);});
is(rows_of('TABLE joined'), '', 'release 1.2 has made a view on citext lose its row');

for my $release (qw(1.2 1.3))
{
	$node->as_owner(slurp_file($node->script)) if $release eq '1.3';

	is( rows_of($compared_as_text),
		'constraint chosen on table orders; index filled; policy hiding on table orders; rule _RETURN on view joined',
		"under $release, the changelog lists the objects that compare as text, and no sound one");
	is(rows_of($at_risk), 'order_lines|later; orders|orders_place_key', "under $release, the changelog lists the tables whose rows are at risk");
	is(rows_of($doubled), '1|lamp|2', "under $release, the changelog finds a doubled row");
	is(rows_of($invented), 'order_lines|author_id', "under $release, the changelog finds the reference that has a default, and no key");
	is(rows_of($set_aside), 'events_set_aside', "under $release, the changelog finds a table of rows that were set aside");
}
like(rows_of($check), qr/error[|]public[.]order_lines[.]editor_id[|]/, 'after the upgrade, the check finds the reference that 1.2 left narrow');

done_testing();
