# What each release stored still opens, and upgrades to equal a fresh install.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node');
my $node53 = Idgen::Node->create('node53', kind => 'idgen53');
my $stock = Idgen::Portable->create_empty('stock');
my @releases = grep { -d } glob 'test/releases/*';
my $application = q{
	CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
	ALTER TABLE events ENABLE ROW LEVEL SECURITY;
	SELECT idgen_set_partitioning('events', '1 day', retain => '30 days');
	INSERT INTO events DEFAULT VALUES;
	CALL idgen_maintain();
	CREATE VIEW policies AS SELECT parent, step, retain FROM idgen_partitioning};
my $uses_of_migration = q{
	CREATE VIEW migrations AS SELECT * FROM idgen_migrations;
	GRANT SELECT ON idgen_migrations, idgen_partitioning TO pg_monitor;
	GRANT EXECUTE ON PROCEDURE idgen_migrate, idgen_maintain TO pg_monitor};

sub unpacked
{
	my ($file) = @_;
	return (run_command([ 'gzip', '-dc', $file ]))[0];
}

# 53-bit IDs have a server of their own, because they cannot use a lease of datacenter 1.
sub server_for
{
	my ($file) = @_;
	return basename($file) =~ /^portable/ ? $stock : basename($file) =~ /53/ ? $node53 : $node;
}

# Only this mode of pg_dump spells out the members of an extension.
sub definitions
{
	my ($server, $database) = @_;
	my ($dump) = run_command([ qw(pg_dump --schema-only --binary-upgrade --no-owner), $server->connstr($database) ]);

	$dump =~ /CREATE FUNCTION/ or die "no definitions in $database";
	return [ grep { !/^(?:--|\\|$)|binary_upgrade_|relfrozenxid|^WHERE oid = |^SELECT pg_catalog.setval.*[.](?:counter|last_id|high_water_mark)\b/ } split /\n/, $dump ];
}

# Leaves the release's own script beside the new ones, as an earlier "make install" does.
# A version that is still current gets another name, and an update that does nothing.
sub leave_behind
{
	my ($server, $script) = @_;
	my $release = basename(dirname($script));
	my ($extension, $version) = basename($script) =~ /(\w+)--(.*)[.]sql[.]gz$/;
	my $stem = $server->config_data('--sharedir') . "/extension/$extension";

	if (-e "$stem--$version.sql")
	{
		append_to_file("$stem--released_$release--$version.sql", '');
		$version = "released_$release";
	}
	append_to_file("$stem--$version.sql", unpacked($script));
	return ($extension, $version);
}

sub repairs_what_1_1_left
{
	my ($server, $name, $messages) = @_;
	my ($statements) = $messages =~ /more open than their tables: public[.]events_\d.*To close them all now, run: ([^\n]*)/s;

	ok($statements, "$name: the upgrade names the open partitions");
	is($server->safe_psql('upgraded', "$statements SELECT bool_and(relrowsecurity) FROM pg_class WHERE relkind = 'r' AND relname ~ '^events_'"),
		't', "$name: the hint closes the open partitions");
	like($messages, qr/policies of these tables are confirmed: public[.]events/, "$name: the upgrade asks for the policy to be confirmed");
	return $server->safe_psql('upgraded', 'CALL idgen_maintain(); SELECT unnest(remedies) FROM idgen_partitioning \gexec');
}

# Upgrades a database that has a table, and a policy if the release has them.
sub upgrades_to_equal_fresh
{
	my ($server, $name, $install_old, $upgrade, $install_new) = @_;
	my $has_policies = $name =~ m{/(?:portable-)?idgen(?:53)?\b} && $name !~ /^1[.]0/;
	my $has_migrations = $has_policies && $name !~ /^1[.]1/;

	$server->sql("DROP DATABASE IF EXISTS $_; CREATE DATABASE $_") for qw(fresh upgraded);
	$server->safe_psql('fresh', $install_new);
	$server->safe_psql('upgraded', $install_old);
	$server->safe_psql('upgraded', $application) if $has_policies;
	$server->safe_psql($_, $uses_of_migration) for $has_migrations ? qw(fresh upgraded) : ();

	my (undef, undef, $messages) = $server->psql('upgraded', $upgrade, on_error_die => 1);
	if ($has_migrations)
	{
		is($messages, '', "$name: the upgrade asks for nothing");
		is($server->safe_psql('upgraded', 'SELECT last_run IS NOT NULL FROM idgen_partitioning'), 't', "$name: the last run stays on record");
	}
	elsif ($has_policies)
	{
		repairs_what_1_1_left($server, $name, $messages);
	}
	if ($has_policies)
	{
		is($server->safe_psql('upgraded', 'CALL idgen_maintain(); INSERT INTO events DEFAULT VALUES; SELECT *, (SELECT count(*) FROM events) FROM policies'),
			'events|1 day|30 days|2', "$name: rows, the policy and a view on it come through");
		is($server->safe_psql('upgraded', 'SELECT retain, kept IS NULL FROM idgen_partitioning'), '30 days|t', "$name: retention is not paused");
		$server->safe_psql('upgraded', 'DROP VIEW policies; DROP TABLE events');
	}
	return is_deeply(definitions($server, 'upgraded'), definitions($server, 'fresh'), "$name equals a fresh install");
}

sub scripts_upgrade
{
	my ($release) = @_;

	for my $script (glob "$release/*--*.sql.gz")
	{
		my $server = server_for($script);
		my ($extension, $version) = leave_behind($server, $script);

		upgrades_to_equal_fresh($server, $script =~ s{^test/releases/}{}r, "CREATE EXTENSION $extension VERSION '$version'",
			"ALTER EXTENSION $extension UPDATE", "CREATE EXTENSION $extension");
	}
	for my $script (glob "$release/*-portable.sql.gz")
	{
		my $new_script = slurp_file('build/' . basename($script, '.gz'));

		upgrades_to_equal_fresh($stock, $script =~ s{^test/releases/}{}r, unpacked($script), $new_script, $new_script);
	}
	return;
}

sub registry_opens
{
	my ($release) = @_;
	my $leases = 'SELECT worker_id, floor_ms, ceiling_ms, token_hash FROM idgen_registry.workers WHERE ceiling_ms >= 0';

	$registry->sql('DROP DATABASE IF EXISTS stored WITH (FORCE); CREATE DATABASE stored OWNER owner');
	$registry->operate(unpacked("$release/registry.dump.gz"), 'stored');
	my $stored_leases = $registry->operate($leases, 'stored') or die 'the stored registry has no lease';

	my $format = $registry->operate('SELECT idgen_registry.format_version()', 'stored');
	$registry->operate(slurp_file('build/idgen-registry-upgrade.sql'), 'stored') for 1 .. 2;
	is_deeply(definitions($registry, 'stored'), definitions($registry, 'registry'), "an upgraded registry of format $format equals a fresh one");
	is($registry->operate($leases, 'stored'), $stored_leases, "a registry of format $format keeps its leases");

	$registry->operate('SELECT idgen_registry.lift_quarantine()', 'stored');
	$node->write_registries($registry->conninfo('stored'));
	$node->restart;
	return is($node->sql('SELECT datacenter FROM idgen_parts(idgen_next())'), 1, "a registry of format $format gives new leases");
}

sub stored_ids_decode
{
	my ($server, $name) = @_;

	return is(
		$server->safe_psql(
			'app',
			'INSERT INTO recent DEFAULT VALUES;
			 SELECT count(*), bool_and(idgen_parts(id)::text = parts AND id < idgen_last()) FROM events WHERE idgen_timestamp(id) <= now()'),
		'100|t',
		"$name: stored IDs decode as they did, and sort before new ones");
}

sub stored_policy_works
{
	my ($server, $name) = @_;
	my $policy = q{SELECT step, ahead, retain, time_zone, detach FROM idgen_partitioning WHERE parent = 'readings'::regclass};
	my $retired = q{SELECT relispartition, (SELECT count(*) FROM readings_2021) FROM pg_class WHERE relname = 'readings_2021'};

	is($server->safe_psql('app', $policy), '1 year|1 day|2 years|Europe/Berlin|t', "$name: the policy has its settings");
	$server->safe_psql('app', q{CALL idgen_maintain('readings', trust_clock => true)});
	return is($server->safe_psql('app', $retired), 'f|1', "$name: maintenance detaches the expired partition, with its row");
}

sub stored_consumers_work
{
	my ($server, $name) = @_;
	my $consume = q{SELECT n FROM idgen_consume(NULL::outbox, '%s', wait => '1 min')};

	$server->safe_psql('app', q{CALL idgen_maintain('outbox'); INSERT INTO outbox (n) VALUES (6)});
	is($server->safe_psql('app', sprintf $consume, 'mailer') =~ tr/\n/ /r, '3 4 5 6', "$name: a consumer goes on after its position");
	is($server->safe_psql('app', sprintf $consume, 'audit') =~ tr/\n/ /r, '1 2 3 4 5 6', "$name: a consumer that had read nothing gets every row");
	return like($server->error_of('INSERT INTO outbox SELECT max(id) + 1 FROM outbox', 'app'), qr/23514: .*consumers/s, "$name: the guard refuses a foreign ID");
}

sub stored_acceptance_works
{
	my ($server, $name) = @_;
	my $errors = q{SELECT object FROM idgen_check() WHERE severity = 'error'};

	is($server->safe_psql('app', $errors), '', "$name: the check has no error");
	$server->safe_psql('app', q{SELECT idgen_accept_finding('orders.timezone_id', accept => false)});
	return is($server->safe_psql('app', $errors), 'public.orders.timezone_id', "$name: the accepted finding returns when it is taken back");
}

sub stored_keys_revert
{
	my ($server, $name) = @_;
	my $identity = q{SELECT attidentity FROM pg_attribute WHERE attrelid = 'invoices'::regclass AND attname = 'id'};

	$server->safe_psql('app', "CALL idgen_revert('$_', 'id')") for qw(orders invoices);
	is($server->safe_psql('app', 'INSERT INTO orders DEFAULT VALUES RETURNING id'), 4, "$name: a reverted serial key counts on");
	return is($server->safe_psql('app', "INSERT INTO invoices DEFAULT VALUES RETURNING id; $identity"),
		"115\na", "$name: a reverted identity has its increment, and is GENERATED ALWAYS");
}

# Restores a database that test/releases/application.sql made.  A dump of the portable
# edition holds the release's code too, so the new script then upgrades it.
sub application_opens
{
	my ($dump) = @_;
	my $name = $dump =~ s{^test/releases/}{}r;
	my $kind = basename($dump) =~ /53/ ? 'idgen53' : 'idgen';
	my $server = server_for($dump);

	$server->sql('DROP DATABASE IF EXISTS app; CREATE DATABASE app');
	$server->safe_psql('app', unpacked($dump));
	$server->safe_psql('app', "\\i build/$kind-portable.sql") if $server == $stock;
	stored_ids_decode($server, $name);

	return if $name =~ /^1[.][01][.]/;
	stored_policy_works($server, $name);

	return if $name =~ /^1[.]2[.]/;
	stored_consumers_work($server, $name);
	stored_acceptance_works($server, $name);
	return stored_keys_revert($server, $name);
}

# Runs a call of 1.2 in a new database, until a DDL command makes the condition true.
sub interrupt_1_2
{
	my ($server, $install, $call, $condition) = @_;

	$server->sql('DROP DATABASE IF EXISTS busy; CREATE DATABASE busy');
	$server->safe_psql('busy', <<"SQL");
$install;
CREATE TABLE orders (id serial PRIMARY KEY);
CREATE TABLE lines (order_id int REFERENCES orders);
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next());
INSERT INTO orders SELECT FROM generate_series(1, 100);
INSERT INTO lines SELECT id FROM orders;
CREATE FUNCTION interrupt() RETURNS event_trigger LANGUAGE plpgsql AS \$\$
BEGIN IF EXISTS (SELECT FROM $condition) THEN RAISE 'interrupted'; END IF; END \$\$;
CREATE EVENT TRIGGER interrupt ON ddl_command_end EXECUTE FUNCTION interrupt();
SQL
	$server->error_of($call, 'busy') =~ /interrupted/ or die "$call was not interrupted";
	return $server->safe_psql('busy', 'DROP FUNCTION interrupt CASCADE');
}

sub unfinished_migrations_stop_the_update
{
	my ($server, $install, $update) = @_;
	my $migrate = q{CALL idgen_migrate('orders', 'id')};
	my $has_copied = q{public.idgen_migrations WHERE stage = 'copying' AND percent_copied > 0 OR stage = 'ready'};
	my $refusal = qr/55000: cannot update idgen while a migration is unfinished/;
	my $remains = q{SELECT count(*), (SELECT count(*) FROM pg_class WHERE relname ~ '^idgen_(shadow|log)_'),
		(SELECT count(*) FROM pg_trigger WHERE tgname = 'idgen_migration') FROM orders JOIN lines ON order_id = id};

	for (
		[ 'copying', $migrate, $has_copied, q{CALL idgen_undo_migration('orders')} ],
		[ 'validating', $migrate, q{pg_constraint WHERE contype = 'f' AND convalidated AND conpfeqop = ARRAY['=(int8,int8)'::regoperator::oid]
			AND confrelid = to_regclass('public.orders') AND EXISTS (SELECT FROM public.idgen_migrations WHERE stage = 'validating')}, $migrate ],
		[ 'partitioning', q{CALL idgen_partition_table('events', '1 month')},
			q{pg_constraint WHERE conname = 'idgen_first_partition' AND convalidated}, q{CALL idgen_undo_migration('events')} ])
	{
		my ($stage, $call, $condition, $cure) = @$_;

		interrupt_1_2($server, $install, $call, $condition);
		is($server->safe_psql('busy', 'SELECT DISTINCT stage FROM idgen_migrations'), $stage, "1.2 is interrupted while $stage");
		like($server->error_of($update, 'busy'), qr/$refusal.*public[.](?:lines|events).*HINT: [^\n]*repeating its call[^\n]*idgen_undo_migration/s,
			"$stage stops the update, with the cure");
		is($server->error_of("$cure;\n$update", 'busy'), '', "after $stage, the cure lets the update through");
	}

	interrupt_1_2($server, $install, $migrate, $has_copied);
	$server->safe_psql('busy', q{SELECT format('COMMENT ON TABLE %s IS NULL', log) FROM idgen_internal.shadows \gexec});
	is($server->safe_psql('busy', 'SELECT count(*) FROM idgen_migrations'), 0, 'without their comments, 1.2 does not see its working tables');
	my ($cure) = $server->error_of($update, 'busy') =~ /$refusal.*idgen_shadow_\d+.*HINT: +Remove them, and then update again: ([^\n]*)/s;
	ok($cure, 'working tables without comments stop the update');
	is($server->error_of("$cure\n$update;\n$migrate", 'busy'), '', 'after the statements in the hint, the update and a new migration succeed');
	return is($server->safe_psql('busy', $remains), '100|0|0', 'after the update and a new migration, the rows stay and no working table or trigger does');
}

ok(scalar @releases, 'there is a release to test');
for my $release (@releases)
{
	subtest basename($release) => sub {
		scripts_upgrade($release);
		registry_opens($release);
		application_opens($_) for glob "$release/*application*.dump.gz";
	};
}

my @extension_1_2 = (q{CREATE EXTENSION idgen VERSION '1.2'}, 'ALTER EXTENSION idgen UPDATE');
subtest 'unfinished migrations, C edition' => \&unfinished_migrations_stop_the_update, $node, @extension_1_2;
subtest 'unfinished migrations, portable extension' => \&unfinished_migrations_stop_the_update, $stock, @extension_1_2;
subtest 'unfinished migrations, portable script' => \&unfinished_migrations_stop_the_update, $stock,
  unpacked('test/releases/1.2.0/idgen-portable.sql.gz'), slurp_file(Idgen::Portable::script());

$stock->sql(
	q{CREATE EXTENSION idgen VERSION '1.1';
	  ALTER SEQUENCE idgen_internal.idgen_epoch_ms_must_match_the_dump MINVALUE 5 MAXVALUE 6 START 5 RESTART});
like($stock->error_of('ALTER EXTENSION idgen UPDATE'), qr/55000: .*another epoch.*EPOCH_MS=5[.]/s, 'an update refuses a build with another epoch');

$node->sql('CREATE ROLE tenant; CREATE DATABASE tenant OWNER tenant');
like($node->error_of("SET ROLE tenant; CREATE EXTENSION idgen VERSION '$_'", 'tenant'), qr/42501/, "a plain role cannot create version $_")
  for qw(1.0 1.1 1.2);
is($node->error_of('SET ROLE tenant; CREATE EXTENSION idgen', 'tenant'), '', 'a plain role can create the current version');

done_testing();
