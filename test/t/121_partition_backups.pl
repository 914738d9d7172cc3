# A backup that overlaps maintenance has every row or fails, and no partition is a way around its table.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner create_table default_of hold maintain);
use Idgen::Process;
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

my $node;

# Returns a pg_dump that has listed its tables, and waits for its lock on the first until the session quits.
sub stalled_dump
{
	my (@flags) = @_;
	my $gate = hold($node, 'LOCK gate');
	my $dump = Idgen::Process->start([ 'pg_dump', '--data-only', @flags, $node->connstr('postgres') ]);

	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE relation = 'gate'::regclass AND NOT granted)});
	return ($dump, $gate);
}

# How many marked rows a dump has, or "error"
sub outcome
{
	my ($dump) = @_;
	return $dump->finish ? 'error' : scalar(() = $dump->output =~ /marked row/g);
}

sub overlapping_dumps
{
	my $strand = q{INSERT INTO dumped SELECT id_on(%s, n), 'marked row' FROM generate_series(1, 1000) n};
	my $run = q{CALL idgen_maintain('dumped');};

	as_owner($node, 'CREATE TABLE gate (); CREATE SCHEMA parts');
	for my $case (
		[ 'new partitions', 1000, q{SELECT idgen_set_partitioning('dumped', '1 day', '5 days')} ],
		[ 'a repair', 'error', $run ],
		[ 'a repair, with --inserts', 'error', $run, '--inserts' ],
		[ 'two repairs', 'error', $run . sprintf($strand, -9) . ";$run" ],
		[ 'a change of schema', 'error', q{SELECT idgen_set_partitioning('dumped', '1 day', partition_schema => 'parts')} ],
		[ 'a detach', 1000, q{SELECT idgen_detach_partition('dumped_2040_06_16')} ])
	{
		my ($name, $expected, $work, @flags) = @$case;

		create_table($node, 'dumped', default => 1, policy => q{ahead => '1 day'});
		as_owner($node, sprintf $strand, $name =~ /detach/ ? 1 : -1);
		my ($dump, $gate) = stalled_dump(@flags);
		as_owner($node, $work);
		$gate->quit;
		is(outcome($dump), $expected, "a dump that waits through $name gives: $expected");
		$node->sql('SET client_min_messages = warning; DROP TABLE IF EXISTS dumped, dumped_2040_06_16');
	}

	my @names;
	create_table($node, 'named', default => 1, policy => q{ahead => '1 day'});
	for my $day (-1, -3, -5)
	{
		as_owner($node, "INSERT INTO named VALUES (id_on($day)); CALL idgen_maintain('named')");
		push @names, default_of($node, 'named');
	}
	return is("@names", 'named_default_2 named_default_3 named_default_4', 'no default partition gets the name of an earlier one');
}

sub backup_under_row_security
{
	my $backup = sub { outcome(Idgen::Process->start([ qw(pg_dump --data-only -t secured*), @_, $node->connstr('postgres') ])) };

	$node->sql('CREATE ROLE backup LOGIN');
	as_owner(
		$node,
		q{CREATE TABLE secured (id bigint PRIMARY KEY DEFAULT idgen_next(), note text DEFAULT 'marked row'); INSERT INTO secured SELECT generate_series(1, 9);
		  ALTER TABLE secured ENABLE ROW LEVEL SECURITY; CREATE POLICY backups ON secured TO backup USING (true);
		  GRANT SELECT ON secured TO backup; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO backup});
	is($backup->(qw(--role backup --enable-row-security)), 9, 'a policy lets a role back the table up');
	as_owner($node, q{CALL idgen_partition_table('secured', '1 day'); ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM backup});
	is($backup->(qw(--role backup --enable-row-security)), 'error', 'after partitioning, a backup under a row-security policy fails');

	as_owner($node, q{ALTER TABLE secured DISABLE ROW LEVEL SECURITY; CALL idgen_maintain('secured')});
	is($backup->(qw(--role backup --enable-row-security)), 'error', 'the backup still fails once the partitioned table has no row security');
	$node->sql('ALTER ROLE backup BYPASSRLS');
	return is($backup->(qw(--role backup)), 9, 'with BYPASSRLS, as the hint says, the backup has every row');
}

sub schema_dumps
{
	my $dump = sub { (run_command([ qw(pg_dump --schema-only -t diffed), @_, $node->connstr('postgres') ]))[0] =~ s/^\\.*//mgr };

	create_table($node, 'diffed', days => [ -4, 0 ], policy => q{ahead => '1 day', retain => '4 days'});
	my ($whole, $bare) = ($dump->(), $dump->('--no-comments'));
	set_day($node, 1);
	maintain($node, q{'diffed'});
	set_day($node, 0);
	like($bare, qr/CREATE TRIGGER idgen_partitioning/, 'a dump without comments has the policy');
	is($dump->('--no-comments'), $bare, "without comments, the table's own definition is the same a day later");

	my $of_partitions_and_run = qr/"(?:known|checked_at)": "[^"]*"|"retired": [{][^}]*[}], /;
	return is($dump->() =~ s/$of_partitions_and_run//gr, $whole =~ s/$of_partitions_and_run//gr,
		"the policy's comment differs only in the ranges of present and retired partitions, and the time of the run");
}

sub guarded_tables
{
	my %guards = (
		by_trigger => 'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON by_trigger EXECUTE FUNCTION refuse()',
		by_rule => 'CREATE RULE guard AS ON UPDATE TO by_rule DO INSTEAD NOTHING');

	as_owner(
		$node,
		q{CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'guarded'; END$$;
		  ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web});
	for my $table (sort keys %guards)
	{
		as_owner(
			$node,
			qq{CREATE TABLE $table (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); INSERT INTO $table VALUES (1);
			   GRANT UPDATE (note) ON $table TO PUBLIC; $guards{$table}; CALL idgen_partition_table('$table', '1 day');
			   SELECT idgen_create_partitions('$table', '1 day', now() + '9 days', now() + '10 days')});
		like($node->error_of("SET ROLE web; $_"), qr/42501/, "a role with all privileges on the table cannot $_")
		  for "UPDATE ${table}_old SET note = 'x'", "TRUNCATE ${table}_old";
		is( $node->sql(
				qq{SELECT bool_or(has_table_privilege('web', partition, 'DELETE, TRUNCATE, TRIGGER')
				                  OR has_any_column_privilege('web', partition, 'INSERT, UPDATE, REFERENCES')),
				          bool_and(has_table_privilege('web', partition, 'SELECT'))
				   FROM idgen_partitions('$table')}),
			'f|t', "$table: a role with all privileges on the table can only read each partition");
	}
	as_owner($node, 'ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM web');
	return is($node->error_of('SET ROLE web; INSERT INTO by_rule VALUES (2), (id_on(2)); DELETE FROM by_rule'), '',
		'a role that can only read the partitions still writes through the table');
}

sub later_restrictions
{
	my %restrictions = (revoked => 'REVOKE SELECT ON revoked FROM web', hidden => 'ALTER TABLE hidden ENABLE ROW LEVEL SECURITY');

	as_owner($node, 'ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO web');
	for my $table (sort keys %restrictions)
	{
		create_table($node, $table, days => [ -6, -5, 0 ], policy => q{ahead => '1 day', retain => '5 days', detach => true});
		is($node->sql("SET ROLE web; SELECT count(*) FROM ${table}_2040_06_09"), 1, "$table: a reader of the table can read a partition");
		as_owner($node, "CALL idgen_maintain('$table'); SELECT idgen_detach_partition('${table}_2040_06_10'); $restrictions{$table}");
		like($node->error_of("SET ROLE web; TABLE ${table}_2040_06_$_"), qr/42501/, "$table: detached partition $_ is closed at once") for qw(09 10);
		maintain($node, "'$table'");
		like($node->error_of("SET ROLE web; TABLE ${table}_2040_06_15"), qr/42501/, "$table: the next run closes the other partitions");
	}
	return;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE web');

		subtest 'dumps that overlap a run' => \&overlapping_dumps;
		subtest 'a backup under row security' => \&backup_under_row_security;
		subtest 'dumps of the schema, a day apart' => \&schema_dumps;
		subtest 'tables that a trigger or a rule guards' => \&guarded_tables;
		subtest 'restrictions that come after the partitions' => \&later_restrictions;
	},
	conf => 'autovacuum = off');

done_testing();
