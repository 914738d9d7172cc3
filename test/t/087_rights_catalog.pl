# The rules for rights hold for every routine and relation of each edition and of the registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $ours = q{('home', 'idgen_internal', 'idgen_portable', 'idgen_registry')};
my $routines = qq{
	SELECT p.*, p.oid::regprocedure::text AS name, l.lanname, p.proconfig @> '{"search_path=pg_catalog, pg_temp"}' IS TRUE AS is_pinned
	FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.pronamespace::regnamespace::text IN $ours};
my $relations = qq{SELECT * FROM pg_class WHERE relnamespace::regnamespace::text IN $ours AND relkind IN ('r', 'p', 'v', 'm', 'S')};

# What the grammar turns into something of pg_catalog whatever the search_path, and PL/pgSQL's own words
my %fixed = map { $_ => 1 } qw(
  bigint int integer smallint boolean interval timestamp numeric coalesce greatest least exists array row values
  and or not if elsif when then else in any all from join on using where select perform return exit while by operator);

# The names and operators in a body that the caller's search_path would resolve
sub unqualified
{
	my ($body) = @_;
	my @found;

	$body =~ s/'(?:[^']|'')*'|--[^\n]*/ '' /g;
	$body =~ s/OPERATOR\(pg_catalog[.][^)]+\)|:=|=>|<<\w+>>|[\w.]+[.][*]|SELECT [*]|\([*]\)|%(?:ROW)?TYPE/ /g;
	$body =~ s/\b(?:MESSAGE|DETAIL|HINT|ERRCODE) =|= (?:PG_\w+|ROW_COUNT|MESSAGE_TEXT|RETURNED_SQLSTATE)//g;
	for my $declarations ($body =~ /\bDECLARE\b(.*?)\bBEGIN\b/gs)
	{
		push @found, $declarations =~ /(?:^|;)\s*\w+\s+(?:CONSTANT\s+)?+(\w+)(?![\w.])/gi;
	}
	push @found, $body =~ /(?<![\w.])(\w+)\s*\(/g, $body =~ /::(\w+)(?![\w.])/g, $body =~ /\b(?:FROM|JOIN|LOCK)\s+([a-z_]+)(?![\w.(])/g;
	push @found, $body =~ m{([-+*/<>=~!@#%^&|]+|\b(?:NULLIF|BETWEEN|LIKE|DISTINCT FROM|IN \())}gi;
	return grep { !$fixed{ lc $_ } } @found;
}

# One line for each rule that something breaks
sub faults
{
	my ($node, $database, $definers) = @_;
	my @faults = split /\n/, $node->safe_psql(
		$database, qq{
		WITH routines AS ($routines), relations AS ($relations)
		SELECT name || ' runs as its owner' FROM routines WHERE prosecdef AND name !~ '^($definers)'
		UNION ALL
		SELECT name || ' looks up a name in the user''s schema' FROM routines WHERE lanname <> 'c' AND prosrc ~ '\\mhome"?[.]'
		UNION ALL
		SELECT name || ' looks up a public routine' FROM routines r
		WHERE lanname <> 'c' AND EXISTS (
			SELECT FROM routines p WHERE p.pronamespace::regnamespace::text = 'home'
			AND regexp_replace(r.prosrc, '''(?:[^'']|'''')*''|--[^\\n]*', '', 'g') ~ ('(?<![.\\w])' || p.proname || '[(]'))
		UNION ALL
		SELECT name || ' sets another search_path' FROM routines WHERE NOT is_pinned AND proconfig::text LIKE '%search_path%'
		UNION ALL
		SELECT format('%s can be locked by %s', oid::regclass, grantee::regrole) FROM relations, aclexplode(relacl)
		WHERE relkind <> 'S' AND grantee <> relowner AND privilege_type IN ('UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER', 'MAINTAIN')
		UNION ALL
		SELECT format('%s allows ON CONFLICT DO UPDATE', oid::regclass) FROM relations
		WHERE relkind = 'v' AND has_any_column_privilege('web', oid, 'INSERT') AND has_any_column_privilege('web', oid, 'UPDATE')
		UNION ALL
		SELECT format('%s filters a table without a barrier', v.oid::regclass) FROM relations v
		WHERE relkind = 'v' AND has_table_privilege('web', v.oid, 'SELECT') AND NOT coalesce(reloptions::text, '') ~ 'security_(barrier|invoker)'
		  AND EXISTS (SELECT FROM pg_rewrite w JOIN pg_depend d ON (d.classid, d.objid) = (w.tableoid, w.oid) JOIN relations t ON t.oid = d.refobjid
		              WHERE w.ev_class = v.oid AND t.oid <> v.oid AND NOT has_table_privilege('web', t.oid, 'SELECT'))
		UNION ALL
		SELECT format('%s is open to writes', oid::regclass) FROM relations
		WHERE CASE relkind WHEN 'r' THEN has_any_column_privilege('web', oid, 'INSERT, UPDATE') AND NOT relrowsecurity
		                   WHEN 'S' THEN has_sequence_privilege('web', oid, 'UPDATE, USAGE') AND relname !~ '^idgen_' END
		UNION ALL
		SELECT nspname || ' is open to new objects' FROM pg_namespace WHERE nspname ~ '^idgen_' AND has_schema_privilege('web', oid, 'CREATE')});

	for my $name (split /\n/,
		$node->safe_psql($database, "SELECT name FROM ($routines) r WHERE lanname <> 'c' AND prosqlbody IS NULL AND NOT is_pinned"))
	{
		my @names = unqualified($node->safe_psql($database, "SELECT prosrc FROM pg_proc WHERE oid = \$\$$name\$\$::regprocedure"));

		push @faults, "$name trusts the search_path for @names" if @names;
	}
	return join "\n", @faults;
}

# What a role may do with the internal objects, reading aside
sub rights_of_web
{
	my ($node, $database) = @_;

	return $node->safe_psql(
		$database, qq{
		SELECT name FROM ($routines) r WHERE has_function_privilege('web', oid, 'EXECUTE')
		UNION ALL
		SELECT oid::regclass || ' ' || privilege FROM ($relations) r, unnest('{INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER}'::text[]) privilege
		WHERE relnamespace::regnamespace::text <> 'home' AND has_table_privilege('web', oid, privilege)
		ORDER BY 1});
}

my $c = Idgen::Node->create('c');
my $portable = Idgen::Portable->create_empty('portable');
my $portable_definers = 'home.idgen_(next|next_batch|last|accept_clock|read_status)[(]|idgen_internal.(current_state|consumers_for_monitor|is_held|bound_for_poll|bound_for_caller)[(]';
my $script = slurp_file(Idgen::Portable::script());
my %installs = (
	'C edition' => [ $c, 'CREATE EXTENSION idgen SCHEMA home', 'none$' ],
	'portable script' => [ $portable, "SET search_path = home; $script", $portable_definers ],
	'portable extension' => [ $portable, 'CREATE EXTENSION idgen SCHEMA home', $portable_definers ],
	'embedded registry' => [ $c, 'CREATE EXTENSION idgen_registry', 'idgen_registry[.]' ],
	'shared registry' => [ $portable, slurp_file('build/idgen-registry.sql'), 'idgen_registry[.]' ]);

$_->sql('CREATE ROLE web') for $c, $portable;
for my $name (sort keys %installs)
{
	my ($node, $install, $definers) = @{ $installs{$name} };

	$node->sql("DROP DATABASE IF EXISTS $_; CREATE DATABASE $_") for qw(plain defaults);
	$node->safe_psql($_, 'CREATE SCHEMA home; GRANT USAGE ON SCHEMA home TO PUBLIC') for qw(plain defaults);
	$node->safe_psql('defaults', "ALTER DEFAULT PRIVILEGES GRANT ALL ON $_ TO web") for qw(FUNCTIONS TABLES SEQUENCES SCHEMAS);
	$node->safe_psql($_, $install) for qw(plain defaults);

	cmp_ok($node->safe_psql('plain', "SELECT count(*) FROM ($routines) r"), '>', 10, "$name has routines to check");
	is(faults($node, 'plain', $definers), '', "$name breaks no rule for rights");
	is(rights_of_web($node, 'defaults'), rights_of_web($node, 'plain'), "$name: default privileges open nothing");
}

$c->sql('CREATE DATABASE planted');
$c->safe_psql(
	'planted', q{
	CREATE SCHEMA home;
	CREATE EXTENSION idgen SCHEMA home;
	CREATE FUNCTION idgen_internal.definer() RETURNS int SECURITY DEFINER RETURN 1;
	CREATE FUNCTION idgen_internal.by_name() RETURNS bigint LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT home.idgen_next()';
	CREATE PROCEDURE idgen_internal.unpinned() LANGUAGE plpgsql AS 'DECLARE r record; BEGIN PERFORM abs(1) + 1; END';
	CREATE VIEW idgen_internal.leaky AS SELECT * FROM idgen_internal.maintenance_runs WHERE false;
	GRANT SELECT, INSERT, UPDATE ON idgen_internal.leaky TO web});
my $planted = faults($c, 'planted', 'none$');
like($planted, qr/$_/, "the check finds: $_")
  for 'definer.. runs as its owner', 'by_name.. looks up a name', 'unpinned.. trusts the search_path for record abs [+]',
  'leaky can be locked', 'leaky allows ON CONFLICT', 'leaky filters a table without a barrier';

done_testing();
