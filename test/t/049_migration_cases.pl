# What a migration plan refuses, warns of and leaves working, in both editions.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

sub plan_of
{
	my ($table, $select) = @_;
	return sprintf q{SELECT %s FROM idgen_migration_plan('%s', 'id')}, $select // 'statement', $table;
}

sub warnings_of
{
	my ($table) = @_;
	return $node->sql(plan_of($table, 'unnest(warnings)'));
}

sub plans
{
	$node->sql('CREATE TABLE p (id serial UNIQUE, code text, PRIMARY KEY (code) INCLUDE (id)); CREATE TABLE c (code text REFERENCES p (code))');
	like($node->error_of(plan_of('p')), qr/55000: .*c_code_fkey .* needs index public.p_pkey, which includes column public.p.id/s,
		'a foreign key whose index includes the key is refused beforehand');
	is($node->error_of('ALTER TABLE c DROP CONSTRAINT c_code_fkey;' . plan_of('p') . " \\gexec\nALTER TABLE c ADD FOREIGN KEY (code) REFERENCES p"),
		'', 'the plan runs once the foreign key whose index includes the key is dropped');

	$node->sql(
		q{CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE empty (id bigserial); INSERT INTO orders DEFAULT VALUES;
		  CREATE TABLE notes (target_type text, target_id int, "ownerKind" text, "ownerId" int, wide_type text, wide_id bigint, user_id int);
		  CREATE TABLE tags (content_type_id int, object_id int)});
	my $warnings = warnings_of('orders');
	is(join('|', $warnings =~ /^These columns have no foreign key.*?: (.*)[.]  /mg),
		'public.notes."ownerId", public.notes.target_id, public.notes.user_id, public.tags.content_type_id, public.tags.object_id',
		'columns that may refer to any table get one warning');
	like($warnings, qr/idgen_timestamp[(][)] reads as 2020-01-01/, 'a plan warns of the time that old rows will show');
	like($warnings, qr/from min[(]id[)] to max[(]id[)], that will never end/, 'a plan warns of loops over the keys');
	like($warnings, qr/cached plan must not change result type/, 'a plan warns of prepared statements');
	unlike(warnings_of('empty'), qr/2020|never end|cached plan/,
		'a plan gives no warning of old rows or prepared statements for an empty, wide table');

	is($node->sql('SELECT idgen_next() AS id \gset' . "\n" . plan_of('orders') . " \\gexec\nSELECT idgen_last() = :id"),
		't', 'making and running a plan leave idgen_last() unchanged');
	is($node->sql(q{INSERT INTO orders DEFAULT VALUES; SELECT setval('orders_id_seq', max(id)) = idgen_last() FROM orders}),
		't', "a restore script's setval works after a migration");

	$node->sql(q{CREATE TABLE tweets (id bigint); INSERT INTO tweets VALUES (idgen_bound(now() + interval '9 years'))});
	return like($node->error_of(plan_of('tweets')), qr/HINT: .*earlier epoch.*EPOCH_MS/, 'keys with an earlier epoch get a hint');
}

# Each call needs the one grant, in a database that gives no function to PUBLIC.
sub single_grants
{
	my ($install) = @_;
	my @calls = (
		[ idgen_create_partitions => q{SELECT idgen_create_partitions('t', '1 day', now() - interval '9 days', now() - interval '8 days')} ],
		[ idgen_partitions => q{SELECT idgen_partitions('t')} ],
		[ idgen_set_partitioning => q{SELECT idgen_set_partitioning('t', '1 day', '1 day', '2 days')} ],
		[ idgen_maintenance_plan => q{SELECT 1 / (bool_and(action <> 'fail'))::int FROM idgen_maintenance_plan()} ],
		[ idgen_maintain => q{CALL idgen_maintain(trust_clock => true); SELECT 1 / (last_error IS NULL)::int FROM idgen_partitioning} ],
		[ idgen_unset_partitioning => q{SELECT idgen_unset_partitioning('t')} ],
		[ idgen_backfill_id => q{SELECT idgen_backfill_id(now(), 1)} ],
		[ idgen_migration_plan => plan_of('old') . ' \gexec' ]);

	$node->sql('CREATE DATABASE closed; CREATE ROLE app');
	$node->safe_psql(
		'closed', qq{ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; $install
		GRANT CREATE ON SCHEMA public TO app; SELECT idgen_bound(now() - interval '1 day') AS id \\gset
		SET ROLE app; CREATE TABLE old (id serial); CREATE TABLE t (id bigint) PARTITION BY RANGE (id);
		CREATE TABLE t_default PARTITION OF t DEFAULT; INSERT INTO t VALUES (:id)});
	like($node->error_of("SET ROLE app; $calls[0][1]", 'closed'), qr/42501/, 'without a grant, a call is denied');
	for my $call (@calls)
	{
		my ($routine, $sql) = @$call;

		is($node->error_of("GRANT EXECUTE ON ROUTINE $routine TO app; SET ROLE app; $sql\n; RESET ROLE; REVOKE ALL ON ROUTINE $routine FROM app", 'closed'),
			'', "a grant on $routine alone lets a role call it");
	}
	return;
}

# The first release goes in under another version, one empty step before its own.
sub saved_plan
{
	my ($sharedir) = run_command([qw(pg_config --sharedir)]);

	append_to_file("$sharedir/extension/idgen--saved_plan.sql", (run_command([qw(gzip -dc test/releases/1.0.0/idgen--1.0.sql.gz)]))[0]);
	append_to_file("$sharedir/extension/idgen--saved_plan--1.0.sql", '');
	$node->sql('CREATE DATABASE old');
	my $plan = $node->safe_psql(
		'old', q{CREATE EXTENSION idgen VERSION 'saved_plan'; CREATE TABLE orders (id serial PRIMARY KEY);
		CREATE TABLE lines (id int REFERENCES orders); CREATE VIEW recent AS TABLE orders;} . plan_of('orders'));

	return is($node->safe_psql('old', "ALTER EXTENSION idgen UPDATE; $plan INSERT INTO recent DEFAULT VALUES RETURNING id = idgen_last()"),
		't', 'a plan that the first release made runs after the upgrade');
}

subtest 'C edition' => sub {
	$node = Idgen::Node->create('c');
	plans();
	single_grants('CREATE EXTENSION idgen;');
	saved_plan();
};

subtest 'portable edition' => sub {
	$node = Idgen::Portable->create('portable');
	plans();
	single_grants(slurp_file(Idgen::Portable::script()));
};

done_testing();
