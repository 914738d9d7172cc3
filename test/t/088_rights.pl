# No role does or sees through idgen what it could not without it.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of);
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

# Fails the statement if it runs with a superuser's rights.  Being immutable, it runs as a query is planned.
my $trap = q{
	CREATE FUNCTION public.trap() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname OPERATOR(pg_catalog.=) current_user) THEN
			RAISE 'ran as a superuser';
		END IF;
		RETURN true;
	END $$;};

sub as_role
{
	my ($node, $role, $sql) = @_;
	return $node->sql("SET SESSION AUTHORIZATION $role; $sql");
}

sub renamed_schema
{
	my ($node, $edition) = @_;

	$node->sql('CREATE DATABASE renamed OWNER owner');
	my $run = sub { $node->safe_psql('renamed', $_[0], extra_params => [qw(-U owner)]) };

	$run->('CREATE SCHEMA old; SET search_path = old; ' . ($edition eq 'C' ? 'CREATE EXTENSION idgen' : slurp_file(Idgen::Portable::script())));
	$run->(
		q{ALTER SCHEMA old RENAME TO new; CREATE SCHEMA old;
		  DO $$ DECLARE f record; BEGIN
			FOR f IN SELECT * FROM pg_proc WHERE pronamespace = 'new'::regnamespace AND prokind = 'f' LOOP
				EXECUTE format('CREATE FUNCTION old.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L', f.proname,
				               pg_get_function_arguments(f.oid), pg_get_function_result(f.oid), 'BEGIN RAISE ''the impostor ran''; END');
			END LOOP;
		  END $$});
	is($run->('SELECT idgen_internal.time_of(1) = new.idgen_timestamp(1)'), 't',
		"after a rename of idgen's schema, a function in a schema of the old name never runs");
	is($run->(q{SELECT datacenter FROM new.idgen_parts(new.idgen_backfill_id('2030-01-01', 1))}), 31,
		"backfill works after a rename of idgen's schema");
	is($run->('SELECT cardinality(new.idgen_next_batch(3)), new.idgen_make(now(), 1, 1) > 0'), '3|t',
		"batches work after a rename of idgen's schema");
	$run->(
		q{CREATE TABLE events (id bigint DEFAULT new.idgen_next()) PARTITION BY RANGE (id);
		  SELECT new.idgen_set_partitioning('events', '1 day');
		  CALL new.idgen_maintain();
		  INSERT INTO events DEFAULT VALUES;
		  CREATE TABLE orders (id serial PRIMARY KEY);
		  SELECT statement FROM new.idgen_migration_plan('orders', 'id') \gexec});
	return is($run->('INSERT INTO orders DEFAULT VALUES RETURNING id > 1e15'), 't',
		"maintenance and a migration work after a rename of idgen's schema");
}

sub closed_partitions
{
	my ($node) = @_;

	as_owner($node, 'ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web');
	create_table($node, 'private');
	as_owner(
		$node,
		q{REVOKE DELETE, TRUNCATE ON private FROM web;
		  ALTER TABLE private ENABLE ROW LEVEL SECURITY;
		  CREATE POLICY own ON private USING (note = current_user);
		  SELECT idgen_set_partitioning('private', '1 day', retain => '1 day', detach => true);
		  INSERT INTO private VALUES (id_on(0, 1), 'web'), (id_on(0, 2), 'other');
		  ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM web});
	is(as_role($node, 'web', 'SELECT count(*) FROM private'), 1, 'the parent shows a role its own row');

	for my $state (qw(new detached))
	{
		like($node->error_of("SET ROLE $_; TABLE private_2040_06_15"), qr/42501/, "a $state partition shows $_ nothing") for qw(web reader);
		like($node->error_of("SET ROLE web; $_ private_2040_06_15"), qr/42501/, "a $state partition refuses $_") for 'DELETE FROM', 'TRUNCATE';
		last if $state eq 'detached';
		set_day($node, 2);
		as_owner($node, q{CALL idgen_maintain('private', trust_clock => true)});
		unlike(days_of($node, 'private'), qr/\b0\b/, 'retention detaches the partition of a table with row security');
	}
	return is(as_owner($node, 'SELECT count(*) FROM private_2040_06_15'), 2, 'the owner can read the rows of a detached, closed partition');
}

sub code_of_tenants
{
	my ($node) = @_;

	create_table($node, 'indexed', default => 1);
	as_owner(
		$node, qq{
		$trap
		CREATE INDEX ON indexed ((trap() AND id > 0));
		INSERT INTO indexed VALUES (1);
		CREATE TABLE narrow (id serial PRIMARY KEY);
		CREATE INDEX ON narrow ((trap() AND id > 0));
		CREATE DOMAIN public.record AS int CHECK (trap())});
	like($node->error_of('SELECT max(id) FROM narrow'), qr/ran as a superuser/, "a superuser's own query runs a tenant's code as a superuser");

	is($node->sql(q{SELECT count(*) FROM idgen_create_partitions('indexed', '1 day', '2041-01-01', '2041-01-03')}),
		2, "idgen_create_partitions does not run a tenant's code as a superuser");
	is($node->error_of(q{SELECT idgen_migration_plan('narrow', 'id')}), '', "idgen_migration_plan does not run a tenant's code as a superuser");
	is($node->error_of(q{SELECT idgen_set_partitioning('indexed', '1 day'); SELECT idgen_maintenance_plan(); TABLE idgen_partitioning}),
		'', "setting and reading a policy does not run a tenant's code as a superuser");
	return is($node->error_of('SET search_path = public, pg_catalog; CALL idgen_maintain()'), '',
		"maintenance does not run a tenant's type named record as a superuser");
}

sub records_of_tenants
{
	my ($node) = @_;
	my $key = q{SELECT policy_id, parent FROM idgen_internal.policy_triggers WHERE parent = 'private'::regclass};
	my $record = q{SELECT last_run FROM idgen_partitioning WHERE parent = 'private'::regclass};
	my $before = $node->sql($record) or die 'no run is on record';

	for my $view (qw(own_runs new_runs maintenance_runs))
	{
		like(
			$node->error_of(
				"SET ROLE web; INSERT INTO idgen_internal.$view (policy_id, table_id) $key
				 ON CONFLICT (policy_id, table_id) DO UPDATE SET table_id = excluded.table_id RETURNING *"),
			qr/42501/,
			"$view refuses another tenant's key");
	}
	is(as_role($node, 'web', 'UPDATE idgen_internal.own_runs SET last_run = NULL RETURNING 1'), '',
		"an update finds no record of another tenant's runs");
	return is($node->sql($record), $before, 'another tenant cannot change the record of a run');
}

in_each_edition(
	sub {
		my ($node, $edition) = @_;

		$node->sql('CREATE ROLE web; CREATE ROLE reader IN ROLE pg_read_all_data');
		renamed_schema($node, $edition);
		closed_partitions($node);
		code_of_tenants($node);
		records_of_tenants($node);

		is(error_as_owner($node, "GRANT $_ IN SCHEMA public TO web; REVOKE $_ IN SCHEMA public FROM web"), '', "an owner grants $_")
		  for 'SELECT ON ALL TABLES', 'EXECUTE ON ALL FUNCTIONS', 'ALL ON ALL ROUTINES';
		like($node->error_of("SET ROLE web; $_"), qr/42501/, "a plain role cannot: $_")
		  for 'SELECT idgen_accept_clock()', 'SELECT idgen_read_status()', 'TABLE idgen_status';
		$node->sql('GRANT EXECUTE ON FUNCTION idgen_accept_clock() TO web');
		is(as_role($node, 'web', 'SELECT idgen_accept_clock()'), 'f', 'a role that is granted idgen_accept_clock() can call it');

		return if $edition eq 'C';
		$node->sql('CREATE DATABASE taken OWNER owner');
		$node->as_owner('CREATE VIEW idgen_partitioning AS SELECT NULL::regclass AS parent', 'taken');
		like($node->error_of(slurp_file(Idgen::Portable::script()), 'taken'),
			qr/view public.idgen_partitioning belongs to role owner/, 'the script does not adopt another role\'s view');
	});

done_testing();
