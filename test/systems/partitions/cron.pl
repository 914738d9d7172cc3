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

		is(run_job($node, 2), 'succeeded|CALL', 'the job succeeds');
		is(days_of($node, 'events'), join(' ', -3 .. 3), 'and has created and dropped partitions');
		is($node->sql('SELECT count(*) FROM events_2040_06_17'), 1, 'and given a stranded row its own');

		as_owner($node, 'CREATE VIEW pinned AS TABLE events_2040_06_12');
		like(run_job($node, 3), qr/^failed[|].*could not finish the maintenance of public.events/, 'pg_cron records a failure');
		is(days_of($node, 'events'), join(' ', -3 .. 4), 'and the work that succeeded is kept');
		return if $edition ne 'C';

		$node->append_conf('postgresql.conf', 'cron.use_background_workers = on');
		as_owner($node, 'DROP VIEW pinned');
		like(run_job($node, 4), qr/^succeeded/, "it runs in pg_cron's background workers too");
		is(days_of($node, 'events'), join(' ', -1 .. 5), 'with the same effect');
	});

done_testing();
