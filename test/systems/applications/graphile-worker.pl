# An application that has graphile-worker's tables beside its own is adopted while the worker runs.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/applications';

use Application qw(in_each_edition);
use Idgen::Project;
use Idgen::Util qw(wait_for);
use Rounds;
use Test::More;

my $project = Idgen::Project->new('test/systems/applications/graphile-worker');
my %packages = ('0.13' => 'graphile-worker-0.13', '0.16' => 'graphile-worker');
my $last_job = 'SELECT job_id FROM emails WHERE job_id IS NOT NULL ORDER BY id DESC LIMIT 1';

sub start_worker
{
	my ($version) = @_;
	return Rounds->start($project, "node rounds.cjs $packages{$version}", NODE_PATH => "$ENV{IDGEN_TOOLS}/node_modules");
}

# Returns the worker, which was restarted before the switch.
sub adopt
{
	my ($database, $version) = @_;

	$database->sql('CREATE TABLE emails (id serial PRIMARY KEY, job_id int)');
	my $worker = start_worker($version);
	$worker->next_key;
	$database->sql(q{SELECT FROM generate_series(1, 1000) n, graphile_worker.add_job('task ' || n % 7, queue_name => 'queue ' || n % 5)});

	$database->install;
	note $database->sql('SELECT * FROM idgen_check()');
	$database->sql('CALL idgen_widen_all()');
	cmp_ok($worker->next_key, '<', 2**31, 'after the widening, the old worker runs jobs');
	is(join("\n", $worker->failures), '', 'no job fails during the widening');
	is($database->errors, '', 'idgen_check() has no error after the widening');

	$worker->stop;
	$worker = start_worker($version);
	$worker->next_key;
	$database->sql('CALL idgen_migrate_all()');
	ok($database->is_new_id($worker->next_key), 'after the switch, the worker runs a job for a row that has an ID');
	is(join("\n", $worker->failures), '', 'no job fails during the switch');
	is($database->count_keys('is_adopted'), 1, "the worker's own keys are left alone");

	$worker->stop;
	$worker = start_worker($version);
	ok($worker->next_key, 'after the switch, a worker runs its first new task');
	return $worker;
}

sub go_back
{
	my ($database, $worker) = @_;

	$database->revert_all;
	cmp_ok($worker->next_key, '<', 2**31, 'after idgen_revert, a row gets a small key');
	cmp_ok($database->sql('SELECT (graphile_worker.add_job($$idle$$)).id'), '<', 2**31, 'after idgen_revert, a job has a small key');
	$database->sql('CALL idgen_uninstall()');
	ok($worker->next_key, 'the worker runs jobs once idgen is uninstalled');
	is(join("\n", $worker->failures), '', 'no job fails during the revert and the uninstall');
	is($database->sql(q{SELECT count(*) FROM graphile_worker.jobs WHERE task_identifier LIKE 'task %'}), 1000,
		'the waiting jobs are all there after the uninstall');
	return $worker->stop;
}

# The later change is the worker's own upgrade, which replaces its tables.
sub upgraded_later
{
	my ($database) = @_;
	my $worker = adopt($database, '0.13');

	$database->sql(q{CALL idgen_migrate_all(add => '{graphile_worker.jobs.id}')});
	$worker->next_key;
	ok($database->is_new_id($database->sql($last_job)), "a job of 0.13 has an ID, if the worker's own keys are added");
	$database->sql(q{CALL idgen_revert('graphile_worker.jobs', 'id')});
	$worker->next_key;
	cmp_ok($database->sql($last_job), '<', 2**31, 'after idgen_revert, a job of 0.13 has a small key');
	$database->sql(q{CALL idgen_migrate_all(add => '{graphile_worker.jobs.id}')});
	$worker->stop;

	# The upgrade refuses to run beside a job that a killed worker has locked.
	$database->sql('DELETE FROM graphile_worker.jobs WHERE locked_at IS NOT NULL');
	$worker = start_worker('0.16');
	ok($database->is_new_id($worker->next_key), 'the worker upgrades its adopted tables to 0.16, and runs jobs');
	like($database->sql('SELECT * FROM idgen_check()'), qr/^warning[|]graphile_worker._private_jobs[|].*left alone/m,
		'idgen_check() says that the new tables keep their serial keys');
	return go_back($database, $worker);
}

sub current
{
	my ($database) = @_;
	my $worker = adopt($database, '0.16');
	my $fresh = $database->beside('fresh');
	$database->sql('CREATE DATABASE fresh');
	{
		local $ENV{PGDATABASE} = 'fresh';
		my $fresh_worker = adopt($fresh, '0.16');

		$fresh_worker->stop;
		$fresh->sql(qq{CALL idgen_$_(add => '{graphile_worker._private_tasks.id}')}) for qw(widen_all migrate_all);
		$fresh_worker = start_worker('0.16');
		like(wait_for('a failure', sub { ($fresh_worker->outcomes)[0] }), qr/out of range for type integer|integer out of range/,
			'the worker could not have used IDs for its tasks, however wide its columns');
		$fresh_worker->stop;
	}
	return go_back($database, $worker);
}

in_each_edition('graphile-worker 0.13', \&upgraded_later);
in_each_edition('graphile-worker 0.16', \&current);

done_testing();
