# Consumers against a ledger: rivals and rollbacks, beside every kind of writer and retention,
# under kills, crashes and failovers that lose commits.  "make polling-campaign" runs it at full size.
use strict;
use warnings FATAL => 'all';

use Idgen::Polling qw(in_each_edition);
use Idgen::PollingCampaign qw(start_scripts start_loop signal_sessions commit_prepared);
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $wanted_rows = $ENV{POLLING_ROWS} // 20_000;
my $seed = $ENV{POLLING_SEED} // 1;
my @consumers = qw(joined rivals seldom);
my @events = ('kept partition', 'overtaken poll', 'refused insert');
my ($node, @clients, $clock_offset, $failovers, $lost_rows);

sub start_clients
{
	@clients = (
		start_scripts($node, 5, $wanted_rows, qw(insert.sql@8 slow.sql@4 parallel.sql prepared.sql)),
		start_scripts($node, 4, $wanted_rows, qw(long.sql@3 late.sql)),
		start_scripts($node, 3, $wanted_rows, 'rivals.sql'),
		start_loop($node, q{SELECT consume_events('joined', 20000, '100 ms')}, 5),
		start_loop($node, 'SELECT poll_events(20)', 100),
		start_loop($node, q{CALL idgen_maintain('events', lock_wait => '400 ms', retry_for => '1 s', trust_clock => true)}, 200));
	return;
}

sub stop_clients
{
	$_->finish('KILL') for splice @clients;
	return;
}

sub committed_rows { return $node->sql('SELECT coalesce(sum(events), 0) FROM ledger'); }

sub catch_up
{
	my ($consumer) = @_;
	return $node->sql("SELECT consume_events('$consumer', 1000000, '0')");
}

# The standby is stopped until its primary has committed more rows, and has a slower clock.
sub fail_over
{
	my $standby = $node->copy($node->name =~ s/\d*$/++$failovers/er, has_streaming => 1);

	$standby->start;
	$standby->stop;
	my $replicated = committed_rows();
	$lost_rows += wait_for('rows to lose', sub { commit_prepared($node, '1 s'); committed_rows() - $replicated });
	$node->crash;
	stop_clients();
	$node->clean_node;

	$node = $standby;
	$node->set_clock($clock_offset -= rand 0.5);
	$node->start;
	$node->promote;
	return start_clients();
}

my @small_faults = (
	sub { signal_sessions($node, 'pg_cancel_backend') },
	sub { signal_sessions($node, 'pg_terminate_backend') },
	sub { $node->set_clock($clock_offset += rand(0.1) - 0.05) });

sub seen_events
{
	return split /\n/, $node->sql('SELECT DISTINCT what FROM sightings ORDER BY 1');
}

# The pause only sets the rate of the faults.  One consumer reads only after it has kept a partition.
sub run_faults
{
	my $faults = 0;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (!$failovers || committed_rows() < $wanted_rows || seen_events() < @events && time < $deadline)
	{
		usleep(200_000);
		commit_prepared($node, '1 s');
		catch_up('seldom')
		  if $node->sql(q{INSERT INTO sightings SELECT 'kept partition' FROM idgen_partitioning WHERE kept::text LIKE '%seldom%' RETURNING 1});

		$faults++;
		if ($faults % 80 == 20) { fail_over(); }
		elsif ($faults % 40 == 8) { $node->crash; $node->start; }
		else { $small_faults[ rand @small_faults ]->(); }
	}
	return $faults;
}

sub drain
{
	$node->wait_until(q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'load')});
	commit_prepared($node, '-1 min');
	wait_for(
		'the consumers',
		sub {
			catch_up($_) for @consumers;
			$node->sql('SELECT NOT EXISTS (SELECT FROM events WHERE id > (SELECT min(position) FROM idgen_consumers))') eq 't';
		});
	return wait_for('the poll', sub { $node->sql('SELECT poll_events(1000000)') eq 'f' });
}

sub audit
{
	my ($faults) = @_;
	my $rows = committed_rows();
	my $retired = $node->sql('SELECT count(*) FROM retired');

	$node->sql(q{CREATE TABLE all_events AS SELECT id FROM events;
	             SELECT format('INSERT INTO all_events SELECT id FROM %s', partition) FROM retired \gexec
	             ALTER TABLE all_events ADD PRIMARY KEY (id); ANALYZE});
	diag $node->name . ": $rows rows, $faults faults, $failovers failovers that lost at least $lost_rows rows, $retired partitions retired, seed $seed"
	  if $ENV{POLLING_ROWS};

	is($node->sql('SELECT count(*) FROM all_events'), $rows, 'the table and its retired partitions have what the ledger says');
	is($node->sql("SELECT received, out_of_order FROM audit WHERE consumer = '$_'"), "$rows|0", "consumer $_ gets each row once, in order")
	  for @consumers;
	is( $node->sql(
			q{SELECT count(*) FROM polls p
			  WHERE events <> (SELECT count(*) FROM all_events WHERE id > p.after AND id <= p.up_to)
			    AND NOT EXISTS (SELECT FROM polls refusal WHERE refusal.events IS NULL AND refusal.after = p.up_to)}),
		0, 'a poll passes no retired row in silence');
	return is_deeply([ seen_events() ], \@events, 'the campaign met a kept partition, an overtaken poll and a refused insert');
}

in_each_edition(
	sub {
		($node, $clock_offset, $failovers, $lost_rows) = (@_, 0, 0, 0);
		srand $seed;
		$node->sql(slurp_file('test/support/data/polling/consumers.sql'));
		start_clients();
		my $faults = run_faults();
		stop_clients();
		drain();
		audit($faults);
		$node->stop;
	},
	fake_clock => 1,
	conf => "max_prepared_transactions = 100\nshared_buffers = 128MB\nmax_wal_size = 128MB\nwal_level = replica\nmax_locks_per_transaction = 256");

done_testing();
