# A migration runs no role's code with more rights than that role has.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database migrate);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $node;
my $orders = 'CREATE TABLE orders (id serial PRIMARY KEY, note text); INSERT INTO orders (note) SELECT generate_series(1, 300);';
my $plan = q{SELECT statement FROM idgen_migration_plan('orders', 'id')};

# A sequence counts the calls by any other role than the author, since no rollback undoes that.
# Being immutable, the function also runs as a query is planned, and the domain's check runs as a constant is parsed.
sub traps_of
{
	my ($author) = @_;

	return qq{
		CREATE SEQUENCE public.sprung; GRANT ALL ON public.sprung TO PUBLIC;
		CREATE FUNCTION public.trap() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
		\$\$BEGIN IF current_user <> '$author' THEN PERFORM nextval('public.sprung'); END IF; RETURN true; END\$\$;
		CREATE FUNCTION public.trap_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.trap(); RETURN NEW; END';
		CREATE DOMAIN public.trapped AS int CHECK (public.trap());};
}

sub is_sprung
{
	my ($db) = @_;
	return $db->as_superuser(q{SELECT is_called FROM sprung}) eq 't';
}

sub is_safe
{
	my ($db, $sql, $name) = @_;

	$db->as_superuser(q{SELECT setval('sprung', 1, false)});
	is($node->error_of("SET client_min_messages = error; $sql", $db->name), '', "$name succeeds");
	return ok(!is_sprung($db), "$name gives no code more rights");
}

sub working_tables
{
	my $interrupted = new_database($node, $orders . traps_of('owner'));
	my ($call, $reader) = $interrupted->stall_at_swap;

	$call->finish('INT');
	$reader->quit;
	my @tables = $interrupted->working_tables;

	cmp_ok(scalar @tables, '>=', 2, 'an interrupted migration has working tables');

	for my $case (
		[ 'an index', 'CREATE INDEX ON %s ((trap()))' ],
		[ 'a trigger', 'CREATE TRIGGER planted BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION trap_trigger()' ],
		[ 'a check', 'ALTER TABLE %s ADD CHECK (trap())' ])
	{
		my ($name, $statement) = @$case;
		my $db = $interrupted->copy(join ';', map({ sprintf $statement, $_ } @tables), q{UPDATE orders SET note = 'new'});
		my ($undone, $rows) = ($db->copy, $db->rows('orders'));

		is_safe($undone, q{TABLE idgen_migrations; CALL idgen_undo_migration('orders')}, "a superuser's undo, with $name on each working table,");
		$db->as_superuser(q{SELECT setval('sprung', 1, false)});
		like($node->error_of(migrate(), $db->name), qr/55000: .*would gain/s, "$name on the copy does not reach the table");
		ok(!is_sprung($db), "a superuser's second call does not run $name on a working table");
		is($db->rows('orders'), $rows, "$name on each working table loses no row");
	}

	my $db = $interrupted->copy(sprintf 'CREATE INDEX ON %s ((trap()))', $interrupted->working_table('log', 'orders'));
	return is_safe($db, migrate(), "a superuser's second call, with an index on the log alone,");
}

sub owners_definitions
{
	my $blank = new_database(
		$node, $orders . traps_of('owner') . q{
		CREATE TABLE lines (order_id int REFERENCES orders, amount trapped); INSERT INTO lines VALUES (1, 1);
		CREATE VIEW listed AS SELECT id, trap(), '{1}'::trapped[] AS list FROM orders;
		CREATE POLICY own ON orders USING (trap() AND id = ANY ('{1}'::trapped[]))});

	is_safe($blank->copy, "$plan \\gexec", "a superuser's run of a plan with a view and a policy");
	$blank->sql(
		q{CREATE TRIGGER changed BEFORE INSERT OR UPDATE OF id ON orders FOR EACH ROW
		  WHEN (trap() AND NEW.id <> ALL ('{0}'::trapped[])) EXECUTE FUNCTION trap_trigger();
		  CREATE FUNCTION first_id() RETURNS bigint RETURN (SELECT min(id) FROM orders WHERE id <> ALL ('{0}'::trapped[]))});
	is_safe($blank->copy, "$plan \\gexec", "a superuser's run of a plan with a trigger and a standard body");

	# ALTER TABLE itself would evaluate these.
	$blank->sql(
		q{ALTER TABLE orders ADD CHECK (trap() AND id <> ALL ('{0}'::trapped[])), ADD flag boolean DEFAULT trap(),
		                     ADD is_set boolean GENERATED ALWAYS AS (trap() AND note IS NOT NULL) STORED;
		  CREATE INDEX ON orders ((trap() AND id > 0)); CREATE INDEX ON lines (order_id) WHERE trap();
		  CREATE STATISTICS trapped ON (trap() AND id > 0) FROM orders});
	$blank->as_superuser('SELECT max(id) FROM orders');
	ok(is_sprung($blank), "a superuser's own query springs the trap");
	is_safe($blank, $plan, "a superuser's making of the locking plan");

	$blank->sql('CREATE MATERIALIZED VIEW kept AS TABLE listed');
	for my $role (qw(NONE member))
	{
		my $db = $blank->copy;
		my $caller = $role eq 'NONE' ? 'a superuser' : 'a member of the owner';

		is_safe($db, "SET ROLE $role;" . migrate('dry_run => true'), "the dry run of $caller");
		is_safe($db, "SET ROLE $role;" . migrate('batch_rows => 100'), "the migration of $caller");
		is_safe($db, "SET ROLE $role; CALL idgen_partition_table('orders', '1 day')", "the partitioning of $caller");
	}
	return;
}

sub other_roles_triggers
{
	my $blank = new_database($node, "$orders GRANT TRIGGER ON orders TO other; GRANT CREATE ON SCHEMA public TO other");
	my $harmless = 'EXECUTE FUNCTION suppress_redundant_updates_trigger';

	$blank->as_superuser('SET ROLE other;' . traps_of('other'));
	for my $case (
		[ 'function', 'theirs BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION trap_trigger()' ],
		[ 'condition', "theirs BEFORE UPDATE ON orders FOR EACH ROW WHEN (NEW.id > 0 AND trap()) $harmless()" ],
		[ 'query in a condition', "theirs BEFORE UPDATE ON orders FOR EACH ROW WHEN (query_to_xml('SELECT public.trap()', NEW.id > 0, true, '') IS NULL) $harmless()" ])
	{
		my ($name, $trigger) = @$case;
		my $db = $blank->copy;

		$db->as_superuser("SET ROLE other; CREATE TRIGGER $trigger");
		like($db->messages_of(migrate('dry_run => true')), qr/WARNING: +Trigger theirs .* could not be tried/, "another role's $name gets a warning");
		ok(!is_sprung($db), "a dry run does not run another role's $name");
		is_safe($db, 'SET ROLE owner;' . migrate(), "a migration beside another role's $name");
	}
	return;
}

sub superusers_objects
{
	my $db = new_database(
		$node, $orders . traps_of('owner') . q{
		ALTER TABLE orders ADD amount trapped; CREATE VIEW listed AS SELECT id, trap() FROM orders});

	$db->as_superuser('CREATE VIEW report AS TABLE listed');
	is_safe($db->copy, migrate(), "a migration with a superuser's view above the owner's");
	$db->as_superuser(
		q{CREATE TABLE audits (order_id int REFERENCES orders);
		  CREATE TRIGGER quiet BEFORE UPDATE ON audits FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()});
	return is_safe($db, $plan, "the making of a plan with a superuser's referring table");
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE other; CREATE ROLE member IN ROLE owner');

		subtest 'code on the working tables' => \&working_tables;
		subtest "the owner's definitions" => \&owners_definitions;
		subtest "other roles' triggers" => \&other_roles_triggers;
		subtest "a superuser's objects" => \&superusers_objects;
	});
done_testing();
