# An application's keys are migrated by their owner, and survive a dump and restore.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('migration');

$node->sql(
	q{CREATE ROLE keeper; CREATE ROLE app;
	  GRANT CREATE ON DATABASE postgres TO keeper; GRANT CREATE ON SCHEMA public TO keeper;
	  SET ROLE keeper;}
	  . slurp_file('test/support/data/legacy.sql')
	  . q{GRANT USAGE ON SCHEMA "Sales" TO app;
		  GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA "Sales" TO app;
		  GRANT SELECT, INSERT ON accounts, profiles, preferences, orders, invoices, products, tickets, open_tickets,
			  coupons, redemptions, all_redemptions, events, events_all, letters, memos TO app});

sub plan_of
{
	my ($table, $column, $select) = @_;
	return "SET ROLE keeper; SELECT $select FROM idgen_migration_plan('$table', '$column')";
}

sub storage
{
	return map { split /[|]/ } split /\n/,
	  $node->sql(q{SELECT oid::regclass, relfilenode FROM pg_class WHERE relkind = 'r' AND relowner = 'keeper'::regrole});
}

# Table, key, the tables that are rewritten, and a warning
my @keys = (
	[ 'accounts', 'id', 'accounts orders preferences profiles', qr/audit[.]actor_id.*new_account/s ],
	[ 'orders', 'id', '', qr/lastval/ ],
	[ 'invoices', 'id', '', qr/GENERATED ALWAYS/ ],
	[ 'products', 'id', 'products', qr/lastval/ ],
	[ 'tickets', 'id', 'tickets', qr/lastval/ ],
	[ 'coupons', 'id', 'coupons redemptions', qr/lastval/ ],
	[ 'events', 'id', '', qr/GENERATED ALWAYS/ ],
	[ '"Sales"."OrderItems"', 'Id', '"Sales"."Notes" "Sales"."OrderItems"', qr/lastval/ ],
	[ 'letters', 'id', '', qr/shared with .* table public[.]memos/ ],
	[ 'memos', 'id', '', qr/lastval/ ]);

for my $key (@keys)
{
	my ($table, $column, $rewritten, $warning) = @$key;
	my @announced = $node->sql(plan_of($table, $column, 'statement') . ' WHERE rewrites') =~
	  /^ALTER TABLE (?:public[.])?(\S+)/mg;
	my %before = storage();

	like($node->sql(plan_of($table, $column, 'unnest(warnings)')), $warning, "$table: the plan gives the expected warning");
	$node->sql(plan_of($table, $column, 'statement') . ' \gexec');

	my %after = storage();
	is(join(' ', grep { $before{$_} != $after{$_} } sort keys %before), $rewritten, "$table: only the expected tables are rewritten");
	is("@announced", $rewritten, "$table: the plan announces the tables that it rewrites");
}

like($node->error_of(plan_of('shards', 'id', '*')),
	qr/55000: cannot migrate.*shards[.]id is part of a partition key/s, 'an int partition key is refused');
like($node->error_of(plan_of('imported', 'id', '*')),
	qr/55000: cannot migrate.*holds 9000000000000000000, above the IDs of today/s, "a key with values above today's IDs is refused");

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->sql('CREATE DATABASE restored');
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres') ], 'a migrated database can be dumped');
command_ok([ 'pg_restore', '--exit-on-error', '-d', $node->connstr('restored'), $dump ], 'the dump of a migrated database can be restored');

sub as_app
{
	my ($sql) = @_;
	return $node->safe_psql('restored', "SET ROLE app; $sql");
}

for my $key (@keys)
{
	my ($table, $column) = @$key;

	is($node->safe_psql('restored', plan_of($table, $column, 'count(*)')), 0, "$table: a plan finds nothing left to do after the restore");
	is(as_app(qq{INSERT INTO $table DEFAULT VALUES; SELECT count(*) > 1, max("$column") = idgen_last() FROM $table}),
		't|t', "$table: the application adds an ID above the old keys");
}
is(as_app('INSERT INTO events_all DEFAULT VALUES RETURNING id = idgen_last()'), 't', 'the application gets an ID by inserting into a partition');
is(as_app('INSERT INTO open_tickets DEFAULT VALUES RETURNING id = idgen_last()'), 't', 'the application gets an ID by inserting through a view');
is( as_app(
		q{INSERT INTO profiles SELECT max(id) FROM accounts;
		  INSERT INTO preferences SELECT max(id) FROM accounts RETURNING account_id > 2 ^ 32}),
	't',
	'an ID passes along the foreign keys');
like($node->error_of('INSERT INTO preferences VALUES (1)', 'restored'), qr/23503/, 'the foreign keys hold after the migration and the restore');

done_testing();
