# A year of daily partitions under pgbench, on a clock that steps a day at a time.
# Runs are missed, held up by readers, and killed.  Nothing is repaired by hand.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(start_server set_day as_owner days_of hold);
use Idgen::Process;
use Idgen::Util qw(seconds_now);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $days = $ENV{YEAR_DAYS};
my $scripts = PostgreSQL::Test::Utils::tempdir();
my ($node, $load, %count);

# The ledger is never partitioned, and has a row for each insert that committed.
my $schema = q{
	CREATE TABLE ledger (id bigint PRIMARY KEY);
	CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
	CREATE TABLE details (id bigint PRIMARY KEY REFERENCES events ON DELETE CASCADE) PARTITION BY RANGE (id);
	CREATE TABLE events_serial PARTITION OF events FOR VALUES FROM (MINVALUE) TO (1000);
	CREATE TABLE events_default PARTITION OF events DEFAULT;
	CREATE TABLE details_default PARTITION OF details DEFAULT;
	INSERT INTO events SELECT generate_series(1, 100);
	SELECT idgen_set_partitioning(t, '1 day', ahead => '3 days', retain => '30 days') FROM unnest('{events, details}'::regclass[]) t};

append_to_file("$scripts/write", <<'SQL');
BEGIN;
INSERT INTO events DEFAULT VALUES RETURNING id \gset
INSERT INTO details VALUES (:id);
INSERT INTO ledger VALUES (:id);
COMMIT;
SQL
append_to_file("$scripts/read", "SELECT count(*) FROM events WHERE idgen_between(id, now() - interval '1 day', now());\n");

sub start_load
{
	$load = Idgen::Process->start(
		[ qw(pgbench -n -c 3 -R 100 -T 86400 -U owner -f), "$scripts/write\@4", '-f', "$scripts/read", $node->connstr('postgres') ]);
	return;
}

# pgbench reports every error but a deadlock, which is in the server's log.
sub stop_load
{
	$load->finish('TERM');
	my @errors = $load->output =~ /^(.*ERROR.*)$/mg;

	diag $_ for @errors;
	$count{'failed transactions'} += @errors;
	return;
}

sub start_run
{
	return Idgen::Process->start(
		[ qw(psql -XAtq -v VERBOSITY=verbose -c), 'SELECT pg_backend_pid()', '-c', q{CALL idgen_maintain(retry_for => '200 ms')}, $node->connstr('postgres') ]);
}

# Returns how long the run took, if it succeeded.
sub run_whole
{
	my $start = seconds_now();
	my $run = start_run();

	return seconds_now() - $start if $run->finish == 0;
	$count{ 'runs that ended in ' . ($run->output =~ /ERROR:  (\w{5})/)[0] }++;
	return;
}

# The delay only picks the point at which the run is killed.
sub run_and_kill
{
	my ($delay, $signal) = @_;
	my $run = start_run();

	sleep $delay;
	my ($pid) = $run->output =~ /^(\d+)$/m;
	if ($signal eq 'KILL')
	{
		$node->crash;
		stop_load();
		$node->start;
		start_load();
	}
	elsif ($pid)
	{
		$node->sql("SELECT pg_${signal}_backend(pid) FROM pg_stat_activity WHERE pid = $pid");
	}
	$run->finish;
	$count{ $signal eq 'KILL' ? 'runs cut short by a crash' : 'runs cancelled or terminated' }++
	  if $run->output =~ /57014|57P01|closed the connection/;
	return;
}

sub lost_rows
{
	return $node->sql(
		q{SELECT 100 - (SELECT count(*) FROM events WHERE id < 1000) + count(*) FROM ledger
		  WHERE id >= idgen_bound(now() - interval '30 days')
		    AND NOT (EXISTS (SELECT FROM events e WHERE e.id = ledger.id) AND EXISTS (SELECT FROM details d WHERE d.id = ledger.id))});
}

sub live_a_year
{
	my ($reader, $reader_until, $missed_until, $run_seconds) = (undef, 0, 0, 0.3);

	for my $day (1 .. $days)
	{
		my $luck = rand;

		set_day($node, $day);
		$node->wait_until("EXISTS (SELECT FROM ledger WHERE id >= id_on($day - 0.1))");
		if ($reader && $day >= $reader_until)
		{
			$reader->quit;
			undef $reader;
		}

		if ($day < $missed_until)
		{
			$count{'missed runs'}++;
			next;
		}
		$count{'runs with rows to move'}++ if $node->sql('SELECT EXISTS (TABLE events_default)') eq 't';

		if ($luck < 0.06) { $missed_until = $day + 2 + int rand 8; }
		elsif ($luck < 0.14 && !$reader)
		{
			($reader, $reader_until) = (hold($node, 'SELECT count(*) FROM events'), $day + 1 + int rand 4);
			$count{'long readers'}++;
		}

		if ($luck > 0.95 && !$reader) { run_and_kill(rand $run_seconds, 'KILL'); }
		elsif ($luck > 0.6) { run_and_kill(rand $run_seconds, rand > 0.5 ? 'cancel' : 'terminate'); }
		else { $run_seconds = run_whole() // $run_seconds; }
		$count{'rows lost'} += lost_rows();
	}
	$reader->quit if $reader;
	return;
}

$node = start_server($ENV{YEAR_EDITION}, 'year');
srand $ENV{YEAR_SEED};
as_owner($node, $schema);
start_load();
live_a_year();
stop_load();

is($node->error_of('CALL idgen_maintain()'), '', 'the last run succeeds');
is($count{'rows lost'} + lost_rows(), 0, 'no row was lost');
is($count{'failed transactions'} + $node->count_in_log(qr/STATEMENT:  (?:INSERT|COMMIT)/), 0, 'no insert failed');
is(days_of($node, $_), join(' ', grep { $_ >= 0 } $days - 30 .. $days + 3), "$_ has the partitions of its policy") for qw(events details);
is(as_owner($node, 'SELECT sum(default_rows), count(last_error) FROM idgen_partitioning'), '0|0', 'nothing is left to repair');
is($node->sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^(events|details)_2' AND relkind = 'r' AND NOT relispartition}),
	0, 'no table is left behind');

$count{inserts} = $node->sql('SELECT count(*) FROM ledger');
diag "$_: $count{$_}" for sort keys %count;

done_testing();
