# Code that would break on an ID is found before either way of migrating changes anything.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $orders = 'CREATE TABLE orders (id serial PRIMARY KEY, note text); INSERT INTO orders (note) VALUES (NULL), (NULL);';
my $plan = q{SELECT statement FROM idgen_migration_plan('orders', 'id')};
my $migrate = q{CALL idgen_migrate('orders', 'id')};

sub trigger
{
	my ($body, $when) = @_;

	$when //= 'AFTER';
	return qq{CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS \$\$BEGIN $body; RETURN NEW; END\$\$;
	          CREATE TRIGGER on_insert $when INSERT ON orders FOR EACH ROW EXECUTE FUNCTION fire();};
}

my $invoice = q{ALTER TABLE orders ADD invoice text GENERATED ALWAYS AS (lpad(id::text, 8, '0')) STORED};
my @broken = (
	[ trigger('PERFORM pg_advisory_xact_lock(7, NEW.id)'), 'Trigger on_insert', 'pg_advisory_xact_lock' ],
	[ 'CREATE FUNCTION f(int) RETURNS int RETURN 1;' . trigger('PERFORM f(NEW.id)'), 'Trigger on_insert', 'does not exist' ],
	[ 'CREATE TABLE orders_history (LIKE orders);' . trigger('INSERT INTO orders_history SELECT NEW.*'), 'Trigger on_insert', 'out of range' ],
	[ trigger(q{NEW.id := nextval('orders_id_seq')}, 'BEFORE'), 'Trigger on_insert', 'replaces the key' ],
	[ trigger('SELECT max(id) + 1 INTO NEW.id FROM orders', 'BEFORE'), 'Trigger on_insert', 'replaces the key' ],
	[ trigger(q{DECLARE r public.orders%ROWTYPE; BEGIN NEW.id := nextval('orders_id_seq'); END}, 'BEFORE'), 'Trigger on_insert', 'replaces the key' ],
	[ $invoice, 'Generated column public.orders.invoice', 'same value' ],
	[ "ALTER TABLE orders ALTER id TYPE bigint; $invoice", 'Generated column public.orders.invoice', 'same value' ],
	[ 'CREATE INDEX cents ON orders ((id * 100))', 'Index public.cents', 'out of range' ],
	[ 'CREATE VIEW cents AS SELECT id * 100 FROM orders', 'View public.cents', 'out of range' ],
	[ 'CREATE INDEX ranges ON orders USING brin (id int4_minmax_multi_ops)', 'Index public.ranges', 'int4_minmax_multi_ops' ],
	[ 'ALTER TABLE orders ADD CONSTRAINT small CHECK (id < 1e9)', 'Check constraint small', 'violated' ]);

sub refusals
{
	my ($node) = @_;

	for my $case (@broken)
	{
		my ($setup, $subject, $cause) = @$case;
		my $db = new_database($node, $orders . $setup);

		like($db->error_of($_), qr/55000: .*\Q$subject\E[^\n]* fails on an ID: [^\n]*$cause/s,
			"a migration is refused, since $subject fails on an ID with: $cause") for $plan, $migrate;
	}

	my $db = new_database($node, $orders . $broken[2][0]);
	like($db->messages_of($migrate =~ s/[)]/, force => true)/r), qr/WARNING: +Trigger on_insert .* fails.*now takes its values/s,
		'force turns a failing trigger into a warning');

	for my $key (q{coalesce(NEW.id, nextval('orders_id_seq'))}, 'idgen_next()')
	{
		$db = new_database($node, $orders . trigger("NEW.id := $key", 'BEFORE'));
		unlike($db->messages_of($migrate), qr/WARNING: +Trigger/, "a trigger may set the key to $key");
	}

	$db = new_database($node, "$orders CREATE TABLE lines (id int REFERENCES orders); INSERT INTO lines VALUES (1);" . trigger(
		q{DECLARE r public.lines%ROWTYPE; BEGIN IF NEW.id > 100 THEN RAISE check_violation; END IF; END}));
	like($db->messages_of($migrate), qr/could not be tried.*now takes its values/s,
		'a trigger that reads a narrow table by its schema is reported as not tried');

	$db = new_database($node, "$orders CREATE TABLE audit (id bigint, who name);" . trigger(
		q{INSERT INTO audit VALUES (NEW.id, current_user); IF current_user <> 'owner' THEN PERFORM NEW.id::int; END IF}));
	return is($db->as_superuser("$migrate; SELECT count(*) FROM audit"), 0, 'a sound trigger passes, runs as the owner and leaves no row');
}

sub warnings
{
	my ($node) = @_;
	my $db = new_database($node, "$orders CREATE TABLE exports (order_id double precision); CREATE TABLE label (id serial); CREATE TABLE plan (id serial)");
	my $warnings = q{SELECT unnest(warnings) FROM idgen_migration_plan('%s', 'id')};

	like($db->error_of(sprintf $warnings, 'orders'), qr/55000: .*public[.]exports[.]order_id/s, 'a floating-point column that is named after the table stops the plan');
	unlike($db->sql(sprintf $warnings, $_), qr/function/i, "idgen's own functions get no warning for a table named $_") for qw(label plan);
	return;
}

# pg_dump takes its snapshot before its locks, and a rewritten table looks empty to an older snapshot.
sub beside_dump
{
	my ($node) = @_;
	my $db = new_database($node, "$orders CREATE TABLE order_lines (order_id int REFERENCES orders); INSERT INTO order_lines VALUES (1)");
	my @statements = split /\n/, $db->sql($plan);
	my $commit = pop @statements;
	my $dump = $db->begin(q{SET LOCAL application_name = pg_dump; SELECT 1}, 'REPEATABLE READ');

	like($db->error_of("$plan \\gexec"), qr/55006: /, 'a plan does not run beside a dump');
	is($dump->query_safe('SELECT count(*) FROM order_lines; COMMIT'), 1, 'a dump gets its rows beside a plan that was refused');

	my $session = $node->background_psql($db->name, on_error_stop => 0);
	$session->query_safe(join ' ', @statements);
	$dump->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL application_name = pg_dump; SELECT 1');
	$session->query($commit);
	is($dump->query_safe('SELECT count(*) FROM order_lines; COMMIT'), 1, 'a dump that starts just before a plan commits gets its rows');
	$_->quit for $session, $dump;
	return;
}

in_each_edition(
	sub {
		my ($node) = @_;

		refusals($node);
		warnings($node);
		beside_dump($node);
	});
done_testing();
