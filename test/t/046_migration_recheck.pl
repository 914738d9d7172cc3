# A plan that can no longer be run safely changes nothing.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use IPC::Run;
use Test::More;

my $node = Idgen::Node->create('recheck',
	conf => "max_prepared_transactions = 1\ndefault_transaction_isolation = 'repeatable read'");
my $planning = q{SELECT statement FROM idgen_migration_plan('items', 'id')};

$node->sql(
	q{CREATE TABLE items (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY);
	  CREATE TABLE parts (item int REFERENCES items);
	  CREATE VIEW part_list AS TABLE parts});
my $plan = $node->sql($planning);

# Goes on after an error, as psql does by default.
sub fails_whole
{
	my ($error, $name) = @_;

	like(($node->psql('postgres', $plan, on_error_stop => 0))[2], $error, "the plan fails, given: $name");
	is( $node->sql(
			q{SELECT pg_get_serial_sequence('items', 'id'), pg_typeof((SELECT item FROM part_list))}),
		'public.items_id_seq|integer',
		"the failed plan changes nothing, given: $name");
	return;
}

$node->sql(
	q{BEGIN;
	  INSERT INTO items OVERRIDING SYSTEM VALUE VALUES (idgen_bound(now() + '1 day'));
	  PREPARE TRANSACTION 'writer'});
fails_whole(qr/could not get the locks/, 'a writer that holds on');

my $errors = '';
my $migration = IPC::Run::start([ 'psql', '-Xq', '-c', $plan, $node->connstr('postgres') ], '>&', \$errors);
$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event IN ('relation', 'PgSleep'))});
$node->sql(q{COMMIT PREPARED 'writer'});
$migration->finish;
like($errors, qr/above the IDs of today/, 'a high value that is committed during the wait is seen');
fails_whole(qr/above the IDs of today/, 'a high value');
$node->sql('DELETE FROM items');

like($node->error_of("BEGIN; SELECT 1; $plan"), qr/ERROR:  25001/, 'the plan will not run under an old snapshot');

$node->sql('CREATE TABLE newcomer (item int REFERENCES items)');
fails_whole(qr/plan for column public[.]items[.]id is out of date/, 'a new foreign key');
$node->sql('DROP TABLE newcomer');

$node->sql('CREATE OR REPLACE VIEW part_list AS SELECT item FROM parts WHERE item > 0');
fails_whole(qr/is out of date/, 'a changed view');
$node->sql('CREATE OR REPLACE VIEW part_list AS TABLE parts');

for my $case (
	[ q{idgen.database = 'missing'}, qr/makes no IDs.*"missing".*HINT:  Create it/s, 'no lease' ],
	[ q{shared_preload_libraries = ''}, qr/makes no IDs.*shared_preload_libraries/s, 'no preload' ])
{
	my ($setting, $error, $name) = @$case;

	$node->append_conf('postgresql.conf', $setting);
	$node->restart;
	like($node->error_of($planning), $error, "no plan is made, given: $name");
	fails_whole($error, $name);
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'idgen'\nidgen.database = 'postgres'");
$node->restart;
is($node->error_of($plan), '', 'a plan that failed runs once its obstacles are gone');
like($node->error_of($plan), qr/is out of date/, 'a plan that has run is out of date');

done_testing();
