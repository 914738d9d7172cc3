# pg_upgrade --link, with idgen preloaded on both sides.
use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use Idgen::Node;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $old = Idgen::Node->create('old');
my $new = Idgen::Node->prepare('new');
my ($bindir) = run_command([qw(pg_config --bindir)]);

my $last_id = $old->sql('CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next()); INSERT INTO t DEFAULT VALUES RETURNING id');
$old->stop;

sub upgrade
{
	my $home = getcwd;
	my $scratch = PostgreSQL::Test::Utils::tempdir();

	chdir $scratch or die "could not enter $scratch: $!";
	my ($report) = run_command(
		[
			qw(pg_upgrade --link --no-sync --retain), '-b', $bindir, '-B', $bindir, '-d', $old->data_dir, '-D', $new->data_dir,
			'-s', $new->host, '-p', $old->port, '-P', $new->port
		]);
	chdir $home or die "could not return to $home: $!";
	return $report;
}

$new->start;
$new->wait_for_log(qr/leased worker ID/);
$new->stop;
like(upgrade(), qr/is not empty.*idgen_registry/s, 'a new cluster that has run with idgen is refused');

# The documented cure.
IPC::Run::run([ 'postgres', '--single', '-D', $new->data_dir, 'postgres' ], \"DROP EXTENSION idgen_registry\n", '>&', \my $output);
like(upgrade(), qr/Upgrade Complete/, 'without its embedded registry it is upgraded');

my $server_log = join '', map { slurp_file($_) } glob $new->data_dir . '/pg_upgrade_output.d/*/log/pg_upgrade_server.log';
like($server_log, qr/ready to accept connections/, 'its servers ran');
unlike($server_log, qr/idgen: /, 'and leased nothing');

$new->start;
cmp_ok($new->sql('INSERT INTO t DEFAULT VALUES RETURNING id'), '>', $last_id, 'inserts go on, in order');
is($new->sql('SELECT ceiling_ms FROM idgen_registry.workers WHERE token_hash IS NULL AND ceiling_ms >= 0'),
	$last_id >> 22, 'the registry came along, with no other lease in it');

done_testing();
