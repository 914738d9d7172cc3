# The manual's job, run by pg_cron.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner create_table days_of trust_clock);
use Idgen::Util qw(doc_blocks wait_for);
use Test::More;

my ($schedule) = grep { /cron[.]schedule/ } doc_blocks('docs/partitioning.md', 'sql');

# Moves the clock to just before the next hour, and returns how the job ended.
sub run_job
{
	my ($node, $day) = @_;
	my $ended = q{SELECT status, return_message FROM cron.job_run_details WHERE status IN ('succeeded', 'failed')};

	$node->sql('TRUNCATE cron.job_run_details');
	$node->stop;
	set_day($node, $day - 10 / 86_400);
	$node->start;
	return wait_for('the job', sub { $node->sql($ended) });
}

in_each_edition(
	sub {
		my ($node, $edition) = @_;

		$node->append_conf('postgresql.conf',
			sprintf "shared_preload_libraries = '%s'\ncron.host = '%s'", $edition eq 'C' ? 'idgen, pg_cron' : 'pg_cron', $node->host);
		$node->restart;
		$node->sql('CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO owner');
		create_table($node, 'events', days => [ -4 .. 0 ], default => 1, policy => q{ahead => '1 day', retain => '5 days'});
		set_day($node, 1);
		as_owner($node, trust_clock('events') . "INSERT INTO events VALUES (id_on(0.95)), (id_on(1.9)); $schedule $schedule");

		is(run_job($node, 2), 'succeeded|CALL', "the manual's job succeeds in pg_cron");
		is(days_of($node, 'events'), join(' ', -3 .. 3), "pg_cron's job creates and drops partitions");
		is($node->sql('SELECT count(*) FROM events_2040_06_17'), 1, "pg_cron's job gives a stranded row a partition");

		as_owner($node, 'CREATE VIEW pinned AS TABLE events_2040_06_12');
		like(run_job($node, 3), qr/^failed[|].*could not finish the maintenance of public.events/, 'pg_cron records a failure of the maintenance');
		is(days_of($node, 'events'), join(' ', -3 .. 4), 'a failed job of pg_cron keeps the work that succeeded');
		return if $edition ne 'C';

		$node->append_conf('postgresql.conf', 'cron.use_background_workers = on');
		as_owner($node, 'DROP VIEW pinned');
		like(run_job($node, 4), qr/^succeeded/, "the job succeeds in pg_cron's background workers");
		is(days_of($node, 'events'), join(' ', -1 .. 5), "the job creates and drops partitions in pg_cron's background workers");
	});

done_testing();
