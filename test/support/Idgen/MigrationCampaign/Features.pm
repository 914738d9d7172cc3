# What a random schema can have on its tables, in the order of creation.  A feature has:
#   create   its source text, which the owner of its table runs
#   drop     how to get it out of the way of ALTER TABLE, if it may be in the way
#   probes   statements whose outcome shows what it means
#   unique   true if it needs a table that is not partitioned, and will not be
#   not_in   a release that refuses it
#   online   true if the locking plan refuses it
#
# In the texts, {table} is the feature's table, {key} its widened column, and {schema} their schema.
# {condition} is false for one row, as long as it keeps the operators of citext or hstore.
package Idgen::MigrationCampaign::Features;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(features conditions);

# None of these can name the schema of its operator.  {row} is a prefix such as "NEW.".
sub conditions
{
	return (
		'IS DISTINCT FROM on citext' => q{{row}email IS DISTINCT FROM 'CEO@x'},
		'NULLIF on citext' => q{nullif({row}email, 'CEO@x') IS NOT NULL},
		'CASE on citext' => q{CASE {row}email WHEN 'CEO@x' THEN false ELSE true END},
		'IS DISTINCT FROM on hstore' => q{{row}tags IS DISTINCT FROM 'rank=>1'});
}

my @columns = (
	{
		name => 'dropped column',
		create => q{ALTER TABLE {table} ADD gone int DEFAULT 1, ADD kept int DEFAULT 2; ALTER TABLE {table} DROP gone}
	},
	{
		name => 'types without equality',
		create => q{
			ALTER TABLE {table} ADD document json DEFAULT '{"a":  1}', ADD place point DEFAULT '(0.1,2)',
				ADD ratio float8 DEFAULT 'NaN'}
	},
	{
		name => 'settings and comments',
		create => q{
			ALTER TABLE {table} ALTER amount SET STATISTICS 50, ALTER lane SET (n_distinct = 7);
			CREATE STATISTICS {table}_statistics ON lane, n FROM {table};
			COMMENT ON COLUMN {table}.{key} IS 'it''s the key';
			COMMENT ON INDEX {table}_by_lane IS '100% of lanes'}
	},
	{
		name => 'generated column',
		online => 1,
		not_in => '1.2.0',
		create => q{
			ALTER TABLE {table} ADD label text GENERATED ALWAYS AS ('#' || {key}::text) STORED,
				ADD successor bigint GENERATED ALWAYS AS ({key} + 1) STORED;
			CREATE INDEX {table}_by_label ON {table} (label)},
		drop => 'ALTER TABLE {table} DROP label, DROP successor'
	});

my @constraints = (
	{
		name => 'deferred unique constraint',
		unique => 1,
		create => 'ALTER TABLE {table} ADD UNIQUE (slot) DEFERRABLE INITIALLY DEFERRED'
	},
	{
		name => 'deferrable unique constraint',
		unique => 1,
		create => 'ALTER TABLE {table} ADD UNIQUE (lane, slot) DEFERRABLE'
	},
	{
		name => 'unique index on NULLIF',
		unique => 1,
		create => q{CREATE UNIQUE INDEX {table}_by_email ON {table} (nullif(email, ''))},
		drop => 'DROP INDEX {table}_by_email'
	},
	{
		name => 'partial index',
		create => 'CREATE INDEX {table}_partial ON {table} ({key}) WHERE NOT ({condition})',
		drop => 'DROP INDEX {table}_partial'
	},
	{
		name => 'check constraint',
		create => 'ALTER TABLE {table} ADD CONSTRAINT modest CHECK ({key} <> 0 AND ({condition} OR amount < 50))',
		drop => 'ALTER TABLE {table} DROP CONSTRAINT modest'
	},
	{
		name => 'index on a function of the owner',
		create => q{
			CREATE FUNCTION witness(value int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
			BEGIN
				IF current_user IN ('admin', 'deployer') THEN
					RAISE LOG 'the code of an owner ran as %', current_user;
				END IF;
				RETURN value;
			END $$;
			CREATE INDEX {table}_by_witness ON {table} (witness(n))}
	});

my @rights = (
	{
		name => 'column grants',
		create => 'GRANT SELECT ({key}, lane, n), UPDATE (amount) ON {table} TO stranger'
	},
	{
		name => 'grant option',
		create => 'GRANT SELECT, DELETE ON {table} TO reader WITH GRANT OPTION'
	},
	{
		name => 'policy',
		create => q{
			ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
			CREATE POLICY discreet ON {table} USING ({condition} AND {key} <> 3)},
		drop => 'DROP POLICY discreet ON {table}'
	},
	{
		name => 'policy with JOIN USING',
		create => q{
			ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
			CREATE POLICY staff ON {table} TO web, owner, exempt, partner, analyst USING (true);
			CREATE POLICY listed ON {table} FOR SELECT TO reader
				USING (EXISTS (SELECT FROM contacts JOIN (SELECT {table}.email) own USING (email) WHERE {key} > 0))},
		drop => 'DROP POLICY staff ON {table}; DROP POLICY listed ON {table}'
	});

my $revise = q{
	CREATE OR REPLACE FUNCTION revise_{table}() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NEW.amount IS DISTINCT FROM OLD.amount THEN
			UPDATE {schema}.{table} SET revision = revision + 1 WHERE serial_no = NEW.serial_no;
		END IF;
		RETURN NULL;
	END $$;};

my @triggers = (
	{
		name => 'early trigger that writes to its table',
		create => "$revise CREATE TRIGGER a_revise AFTER UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION revise_{table}()"
	},
	{
		name => 'late trigger that writes to its table',
		create => "$revise CREATE TRIGGER z_revise AFTER INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION revise_{table}()"
	},
	{
		name => 'trigger with WHEN',
		create => q{
			CREATE TRIGGER on_condition AFTER INSERT OR UPDATE ON {table}
				FOR EACH ROW WHEN (NOT ({new condition})) EXECUTE FUNCTION audit('condition')},
		drop => 'DROP TRIGGER on_condition ON {table}'
	},
	{
		name => 'trigger with WHEN on the key',
		not_in => '1.2.0',
		create => q{
			CREATE TRIGGER on_change AFTER UPDATE ON {table} FOR EACH ROW
				WHEN (OLD.{key} <> NEW.{key} OR OLD.tags IS DISTINCT FROM NEW.tags OR OLD.email IS DISTINCT FROM NEW.email)
				EXECUTE FUNCTION audit('change')},
		drop => 'DROP TRIGGER on_change ON {table}'
	},
	{
		name => 'trigger with UPDATE OF',
		not_in => '1.2.0',
		create => q{
			CREATE TRIGGER on_key BEFORE UPDATE OF {key}, tags ON {table} FOR EACH ROW EXECUTE FUNCTION audit('key');
			COMMENT ON TRIGGER on_key ON {table} IS 'watches the key'},
		drop => 'DROP TRIGGER on_key ON {table}'
	},
	{
		name => 'disabled trigger',
		create => q{
			CREATE TRIGGER dormant AFTER INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION audit('dormant');
			ALTER TABLE {table} DISABLE TRIGGER dormant}
	});

my @views = (
	{
		name => 'stacked views',
		create => q{
			CREATE VIEW lower_view WITH (security_barrier) AS
				SELECT {key} AS key, lane, amount, email FROM {table} WHERE {condition} WITH CHECK OPTION;
			CREATE VIEW upper_view WITH (security_invoker) AS SELECT key, email FROM lower_view WHERE amount >= 0;
			COMMENT ON VIEW upper_view IS 'on top';
			GRANT SELECT, UPDATE ON lower_view TO web;
			GRANT SELECT ON upper_view TO web, reader},
		drop => 'DROP VIEW upper_view, lower_view',
		probes => [ 'TABLE lower_view', 'TABLE upper_view', q{UPDATE lower_view SET email = 'Ceo@X' WHERE key = 2} ]
	},
	{
		name => 'view with JOIN USING',
		create => q{
			CREATE VIEW joined_view AS SELECT {key}, lane, email FROM {table} JOIN contacts USING (email);
			GRANT SELECT ON joined_view TO PUBLIC},
		drop => 'DROP VIEW joined_view',
		probes => ['TABLE joined_view']
	},
	{
		name => 'view of another role',
		role => 'analyst',
		create => q{
			CREATE VIEW report AS SELECT {key}, lane, email FROM {table} WHERE {condition};
			GRANT SELECT ON report TO stranger},
		drop => 'DROP VIEW report',
		probes => ['TABLE report']
	},
	{
		name => 'view with an INSTEAD OF trigger',
		not_in => '1.2.0',
		create => q{
			CREATE VIEW editor AS SELECT {key}, lane, n, serial_no, amount FROM {table};
			CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN
				UPDATE {schema}.{table} SET amount = NEW.amount + 1 WHERE serial_no = OLD.serial_no;
				RETURN NEW;
			END $$;
			CREATE TRIGGER edit INSTEAD OF UPDATE ON editor FOR EACH ROW EXECUTE FUNCTION edit();
			ALTER VIEW editor ALTER amount SET DEFAULT 7;
			GRANT SELECT, UPDATE ON editor TO web, reader},
		drop => 'DROP VIEW editor; DROP FUNCTION edit',
		probes => ['UPDATE editor SET amount = DEFAULT WHERE n = 2']
	},
	{
		name => 'materialized view',
		not_in => '1.2.0',
		create => q{
			CREATE MATERIALIZED VIEW summary AS SELECT {key}, serial_no, email FROM {table} WHERE lane = 0 AND {condition};
			CREATE UNIQUE INDEX summary_by_serial_no ON summary (serial_no);
			CREATE VIEW summary_view AS TABLE summary;
			GRANT SELECT ON summary, summary_view TO web},
		drop => 'DROP VIEW summary_view; DROP MATERIALIZED VIEW summary',
		probes => [ 'TABLE summary', 'TABLE summary_view', 'REFRESH MATERIALIZED VIEW CONCURRENTLY summary' ]
	});

my @functions = (
	{
		name => 'function with a standard body',
		not_in => '1.2.0',
		create => q{
			CREATE FUNCTION lowest_key() RETURNS bigint STABLE SECURITY DEFINER
				RETURN (SELECT min({key}) FROM {table} WHERE {condition});
			REVOKE EXECUTE ON FUNCTION lowest_key FROM PUBLIC;
			GRANT EXECUTE ON FUNCTION lowest_key TO stranger;
			CREATE FUNCTION whole_rows() RETURNS SETOF {table} STABLE
				BEGIN ATOMIC SELECT * FROM {table} WHERE {condition}; END},
		drop => 'DROP FUNCTION lowest_key, whole_rows',
		probes => [ 'SELECT lowest_key()', 'SELECT * FROM whole_rows()' ]
	},
	{
		name => 'function that returns rows of a table',
		create => q{
			CREATE FUNCTION table_rows() RETURNS SETOF {table} LANGUAGE sql STABLE AS 'TABLE {schema}.{table}';
			CREATE FUNCTION key_of({table}) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT $1.{key}';
			GRANT EXECUTE ON FUNCTION table_rows TO reader},
		probes => ['SELECT key_of(r), r.email FROM table_rows() r']
	},
	{
		name => 'function that returns rows of a view',
		not_in => '1.2.0',
		create => q{
			CREATE VIEW plain_view AS SELECT {key}, lane, amount FROM {table};
			CREATE FUNCTION view_rows() RETURNS SETOF plain_view LANGUAGE sql STABLE AS 'TABLE {schema}.plain_view';
			GRANT SELECT ON plain_view TO web},
		drop => 'DROP FUNCTION view_rows; DROP VIEW plain_view',
		probes => ['SELECT * FROM view_rows()']
	});

sub features { return (@columns, @constraints, @rights, @triggers, @views, @functions); }

1;
