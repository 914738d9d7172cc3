# The clients and the faults that the two halves of the polling campaign share.
package Idgen::PollingCampaign;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Process;
use List::Util qw(min);
use PostgreSQL::Test::Utils qw(append_to_file);

our @EXPORT_OK = qw(start_scripts start_loop signal_sessions commit_prepared);

# A client of pgbench stops at its first error, so start them anew, with the next seed.
sub start_clients
{
	my ($node, @options) = @_;

	return Idgen::Process->start(
		[   'sh', '-c', 'seed=$0; while :; do pgbench -n -T 1 --random-seed=$((seed += 1)) "$@" >/dev/null || sleep 0.1; done',
			1_000_000 * ($ENV{POLLING_SEED} // 1), @options, $node->connstr('postgres') . ' application_name=load'
		]);
}

# Runs a mix of the scripts in test/support/data/polling, each with an optional @weight.  The size
# of their batches follows that of the campaign.
sub start_scripts
{
	my ($node, $clients, $wanted_rows, @scripts) = @_;

	return start_clients($node, '-c', $clients, '-D', 'batch=' . min(10_000, int($wanted_rows / 100) + 1),
		map { ('-f', "test/support/data/polling/$_") } @scripts);
}

sub start_loop
{
	my ($node, $statement, $pause_ms) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/loop.sql';

	append_to_file($file, "$statement;\n\\sleep $pause_ms ms\n");
	return start_clients($node, '-f', $file);
}

sub signal_sessions
{
	my ($node, $function) = @_;
	my $fraction = rand;

	return $node->sql(
		"SELECT setseed($fraction); SELECT $function(pid) FROM pg_stat_activity WHERE application_name = 'load' AND random() < 0.15");
}

# Commits the prepared transactions that have lost their client.  One may be in progress.
sub commit_prepared
{
	my ($node, $age) = @_;

	return $node->psql('postgres',
		"SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts WHERE prepared <= now() - interval '$age' \\gexec",
		on_error_stop => 0);
}

1;
