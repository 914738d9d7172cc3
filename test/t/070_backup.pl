# Dumps, point-in-time recovery, and dropping or copying databases.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = PostgreSQL::Test::Utils::tempdir();
my $schema = 'CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next(), n int); INSERT INTO t (n) SELECT generate_series(1, 1000)';

# The dump of the cluster creates the source's superuser, so the target's is another.
my $source = Idgen::Node->create('source');
my $target = Idgen::Node->prepare('target', initdb => [qw(-U restorer)]);
my @to_target = ('-h', $target->host, '-p', $target->port, '-U', 'restorer');

$source->sql("$schema; CREATE DATABASE app");
$source->safe_psql('app', "CREATE EXTENSION idgen; $schema");
$target->start;
$target->wait_for_log(qr/leased worker ID/);

sub restores
{
	my ($name, $command, $database) = @_;

	command_checks_all($command, 0, [], [qr/^(?!.*(?:ERROR|WARNING))/s], "$name restores");
	return takes_inserts($name, $target, $database);
}

sub takes_inserts
{
	my ($name, $node, $database) = @_;

	return is($node->safe_psql($database, 'WITH new AS (INSERT INTO t (n) VALUES (0) RETURNING id) SELECT min(new.id) > max(t.id), count(*) >= 1000 FROM new, t'),
		't|t', "$name: new IDs are above the old");
}

my @psql = (qw(psql -Xq -v ON_ERROR_STOP=1), @to_target);
$source->command_ok([ 'pg_dumpall', '-f', "$directory/all" ], 'pg_dumpall');
restores('pg_dumpall', [ @psql, '-f', "$directory/all", 'postgres' ], 'postgres');
takes_inserts('pg_dumpall, another database', $target, 'app');
is($target->sql('SELECT claims, count(*) FROM idgen_status, idgen_registry.leases GROUP BY 1'), '1|1', "the target's lease is untouched");

for my $format (qw(plain custom))
{
	$source->command_ok([ 'pg_dump', "--format=$format", '-f', "$directory/$format", 'postgres' ], "pg_dump, $format");
	$target->sql("CREATE DATABASE $format");
}
restores('a plain dump', [ @psql, '-f', "$directory/plain", 'plain' ], 'plain');
restores('a custom dump', [ 'pg_restore', @to_target, '-d', 'custom', "$directory/custom" ], 'custom');

subtest 'application databases' => sub {
	is($source->error_of($_), '', $_)
	  for 'CREATE DATABASE copy TEMPLATE app', 'ALTER DATABASE app RENAME TO renamed', 'DROP DATABASE renamed';
	takes_inserts('the copy', $source, 'copy');
};

subtest "the embedded registry's own database" => sub {
	like($target->error_of('DROP DATABASE postgres', 'app'), qr/55006/, 'is in use');

	$target->sql('CREATE DATABASE idgen');
	$target->sql('ALTER SYSTEM SET idgen.database = idgen; SELECT pg_reload_conf()');
	$target->wait_for_status('claims = 2');
	$source->command_ok([ qw(pg_dumpall --clean --if-exists --exclude-database=copy -f), "$directory/clean" ], 'pg_dumpall --clean');

	# A role that owns anything cannot be dropped, with or without idgen.
	append_to_file("$directory/clean_data", slurp_file("$directory/clean") =~ s/^(?:DROP|CREATE) ROLE .*//gmr);
	restores('moved aside, pg_dumpall --clean', [ @psql, '-f', "$directory/clean_data", 'postgres' ], 'postgres');
};

subtest 'point-in-time recovery' => sub {
	$source->enable_archiving;
	$source->restart;
	$source->backup('base');
	$source->sql(q{INSERT INTO t (n) VALUES (-1); SELECT pg_create_restore_point('wanted')});
	my $discarded = $source->sql('INSERT INTO t (n) VALUES (-2) RETURNING id');
	my $segment = $source->sql('SELECT pg_walfile_name(pg_switch_wal())');
	$source->wait_until("last_archived_wal >= '$segment' FROM pg_stat_archiver");
	$source->stop;

	my $recovered = Idgen::Node->new('recovered');
	$recovered->init_from_backup($source, 'base', has_restoring => 1, standby => 0);
	$recovered->append_conf('postgresql.conf', "recovery_target_name = wanted\nrecovery_target_action = promote");
	$recovered->start;
	$recovered->wait_until('NOT pg_is_in_recovery()');
	is($recovered->sql('SELECT min(n) FROM t'), -1, 'stops at the restore point');
	cmp_ok($recovered->next_id, '>', $discarded, 'new IDs are above even those of the discarded history');
};

done_testing();
