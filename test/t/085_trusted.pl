# The C edition is trusted: a database's owner can create it, but cannot make its
# script, which runs as a superuser, use an object that the owner planted.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('node');
my $databases = 0;

$node->sql('CREATE ROLE owner CREATEDB');

# Runs the SQL as the owner of a new database, and returns its error.
sub in_new_database
{
	my ($sql) = @_;

	$node->sql('SET ROLE owner; CREATE DATABASE db' . ++$databases);
	return $node->error_of("SET ROLE owner; $sql", "db$databases");
}

sub query { my ($sql) = @_; return $node->safe_psql("db$databases", $sql); }

is(in_new_database('CREATE EXTENSION idgen; CREATE TABLE t AS SELECT idgen_next(); DROP EXTENSION idgen; CREATE EXTENSION idgen'),
	'', 'the owner creates, uses and drops it');
like($node->error_of("SET ROLE owner; $_", "db$databases"), qr/42501/, "but cannot $_")
  for 'SELECT idgen_accept_clock()', 'TABLE idgen_status', 'CREATE TABLE idgen_internal.t ()', 'ALTER FUNCTION idgen_next RENAME TO x';
is(in_new_database('CREATE SCHEMA idgen_internal; CREATE EXTENSION idgen'), '', 'an empty idgen_internal, as Rails makes, is replaced');
is(query(q{SELECT rolsuper FROM pg_namespace JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'idgen_internal'}), 't', "by one that is not the owner's");

for my $planted (
	'CREATE FUNCTION idgen_next() RETURNS bigint RETURN 1',
	'CREATE FUNCTION idgen_bound(ts timestamptz) RETURNS bigint RETURN 1',
	'CREATE VIEW idgen_status AS SELECT',
	'CREATE SCHEMA idgen_internal CREATE TABLE t ()')
{
	like(in_new_database("$planted; CREATE EXTENSION idgen"), qr/is not a member of extension/, "refused after $planted");
}

# A call or an operator with no exact match in pg_catalog resolves to one of these,
# or becomes ambiguous.  Each fails if it runs.
my $plant_traps = <<'SQL';
SET search_path = pg_catalog;
DO $$
DECLARE
    types constant regtype[] := '{int2, int4, int8, numeric, float8, text, name, oid, regclass, "\"char\"", interval, timestamptz}';
    trap constant text := 'LANGUAGE plpgsql IMMUTABLE AS $trap$ BEGIN RAISE ''a trap was called''; END $trap$';
    a regtype;
    b regtype;
    name text;
BEGIN
    FOR a, b IN SELECT * FROM unnest(types) l, unnest(types) r LOOP
        EXECUTE format('CREATE FUNCTION public.trap(%s, %s) RETURNS boolean %s', a, b, trap);
        FOREACH name IN ARRAY '{=, <>, <, <=, >, >=, +, -, *, /, %, &, |, <<, >>, ||, ~, ~~}'::text[] LOOP
            EXECUTE format('CREATE OPERATOR public.%s (FUNCTION = public.trap, LEFTARG = %s, RIGHTARG = %s)', name, a, b);
        END LOOP;
        EXECUTE format('CREATE FUNCTION public.format(text, %s, %s) RETURNS text %s', a, b, trap);
    END LOOP;
    FOR name, a IN SELECT * FROM unnest('{format, quote_ident, extract, date_part, to_timestamp, floor, ceil, idgen_timestamp,
                                          idgen_bound, idgen_parts, idgen_span}'::text[]) n, unnest(types) t LOOP
        IF name NOT LIKE 'idgen%' OR a NOT IN ('int8', 'timestamptz', 'interval') THEN
            EXECUTE format('CREATE FUNCTION public.%I(%s) RETURNS text %s', name, a, trap);
        END IF;
    END LOOP;
    FOREACH name IN ARRAY '{pg_class, pg_namespace, pg_depend, pg_proc, pg_trigger, text, jsonb, regclass, timestamptz}'::text[] LOOP
        EXECUTE format('CREATE TABLE public.%1$I (); CREATE TEMP TABLE %1$I ()', name);
    END LOOP;
END
$$;
RESET search_path;
SQL

sub avoids_traps
{
	my ($install) = @_;

	is(in_new_database("$plant_traps $install"), '', 'the script calls none');
	is( query(
			q{SET search_path = pg_catalog;
			  SELECT pg_describe_object(d.classid, d.objid, 0), pg_describe_object(d.refclassid, d.refobjid, 0)
			  FROM pg_depend d JOIN pg_shdepend planted ON (planted.classid, planted.objid) = (d.refclassid, d.refobjid)
			  WHERE planted.refobjid = 'owner'::regrole AND planted.classid <> 'pg_extension'::regclass
			    AND planted.dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
			    AND d.deptype = 'n' AND d.classid <> 'pg_operator'::regclass}),
		'', 'and binds none');
	is( $node->error_of(
			q{SELECT idgen_next_batch(2), idgen_last(), idgen_accept_clock(), idgen_parts(1::bigint), idgen_make(now(), 1, 1),
			         idgen_timestamp(1::bigint, now()), idgen_from_text(idgen_to_text(1));
			  CREATE TABLE t (id bigint PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE old (id serial PRIMARY KEY);
			  SELECT idgen_create_partitions('t', '1 day', now(), now() + interval '1 day');
			  SELECT idgen_set_partitioning('t', '1 day', retain => '7 days'); CALL idgen_maintain(); TABLE idgen_partitioning;
			  SELECT idgen_partitions('t'), idgen_migration_plan('old', 'id'), idgen_backfill_id(now(), 1),
			         idgen_between(idgen_now(), now(), now()), idgen_span(interval '1 day'), idgen_json('{"id": 1}');
			  TABLE idgen_status}, "db$databases"),
		'', "nor does a superuser's use of it");
	return;
}

subtest 'among planted operators, functions, types and tables' => sub { avoids_traps('CREATE EXTENSION idgen') };

# Here a superuser runs the file, in a schema that others can write to.
subtest 'the portable edition among the same' => sub {
	my $install = "RESET ROLE;\n\\i " . Idgen::Portable::script();

	like(in_new_database("CREATE FUNCTION idgen_bound(int) RETURNS int RETURN 1; $install"),
		qr/42501: .*idgen_bound.* belongs to role owner/, "another role's function with one of its names is refused");
	avoids_traps(
		q{SELECT pg_catalog.concat('DROP FUNCTION ', oid::regprocedure) FROM pg_catalog.pg_proc
		  WHERE pg_catalog.starts_with(proname, 'idgen_') \gexec} . "\n$install");
};

done_testing();
