# Readers against a ledger, beside every kind of writer and under kills, in both
# editions.  "make polling-campaign" runs it at full size.
use strict;
use warnings FATAL => 'all';

use Idgen::Polling qw(in_each_edition);
use Idgen::PollingCampaign qw(start_scripts start_loop signal_sessions commit_prepared);
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $wanted_rows = $ENV{POLLING_ROWS} // 100_000;
my $seed = $ENV{POLLING_SEED} // 1;
my $scripts = 'test/support/data/polling';
my @readers = qw(poll horizon unguarded);
my ($node, $clock_offset);

my @faults = (
	sub { signal_sessions($node, 'pg_cancel_backend') },
	sub { signal_sessions($node, 'pg_terminate_backend') },
	sub { $node->set_clock($clock_offset += rand(0.1) - 0.05) });

# Every twelfth fault is a crash.  The pause only sets their rate.
sub run_faults
{
	my $faults = 0;

	while ($faults < 20 || $node->sql("SELECT coalesce(sum(events), 0) < $wanted_rows FROM ledger") eq 't')
	{
		usleep(200_000);
		commit_prepared($node, '1 s');
		if (++$faults % 12 == 0)
		{
			$node->crash;
			$node->start;
		}
		else
		{
			$faults[ rand @faults ]->();
		}
	}
	return $faults;
}

sub drain
{
	$node->wait_until(q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'load')});
	commit_prepared($node, '-1 min');
	for my $reader (@readers)
	{
		wait_for(
			"the reader $reader",
			sub {
				$node->sql(
					"CALL read_events('$reader') \\;" x 10
					  . "SELECT position >= (SELECT max(id) FROM events) FROM positions WHERE reader = '$reader'") eq 't';
			});
	}
	return;
}

sub audit
{
	my ($faults) = @_;
	my ($rows, $id_sum) = split /[|]/, $node->sql('SELECT count(*), sum(id) FROM events');
	my %audits = map { /^(\w+)[|](.*)/ } split /\n/, $node->sql('SELECT reader, missed, received, id_sum, steps_back FROM audit');
	my %missed = map { $_ => $audits{$_} =~ s/[|].*//r } @readers;

	diag $node->name . ": $rows rows, $faults faults, seed $seed; missed: " . join ', ', map { "$missed{$_} by $_" } @readers
	  if $ENV{POLLING_ROWS};
	is($node->sql('SELECT sum(events) FROM ledger'), $rows, 'the table has what the ledger says');
	is($audits{$_}, "0|$rows|$id_sum|0", "idgen_$_ misses no row, and repeats none") for qw(poll horizon);
	return cmp_ok($missed{unguarded}, '>', 0, 'the same reader without the horizon misses rows');
}

in_each_edition(
	sub {
		($node, $clock_offset) = (@_, 0);
		srand $seed;
		$node->sql(slurp_file("$scripts/schema.sql"));

		my @clients = (
			start_scripts($node, 6, $wanted_rows, qw(insert.sql@8 slow.sql@4 early.sql@2 parallel.sql prepared.sql)),
			map { start_loop($node, "CALL read_events('$_')", 5) } @readers);
		my $faults = run_faults();
		$_->finish('KILL') for @clients;

		my $while_writing = $node->sql('SELECT count(DISTINCT reader) FROM receipts WHERE events > 0');
		is($while_writing, scalar @readers, 'every reader got rows while the writers ran');
		drain();
		audit($faults);
	},
	fake_clock => 1,
	conf => "max_prepared_transactions = 100\nshared_buffers = 128MB\nmax_wal_size = 128MB\nwal_level = replica");

done_testing();
