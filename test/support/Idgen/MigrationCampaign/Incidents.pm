# What can happen to a migration in mid-course.  Each incident takes the run, and returns whether it
# really took place.
package Idgen::MigrationCampaign::Incidents;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::MigrationCampaign::Schema qw(%LANE);

our @EXPORT_OK = qw(cause);

my %incidents = (
	'cancel' => sub { shift->interrupt('pg_cancel_backend') },
	'kill' => sub { shift->interrupt('pg_terminate_backend') },
	'undo' => sub { shift->undo },
	'vacuum' => sub { vacuum(shift, '') },
	'vacuum full' => sub { vacuum(shift, 'FULL') },
	'bulk update' => sub { commit($_[0], $_[0]->workload->bulk_update) },
	'bulk exchange' => sub { commit($_[0], $_[0]->workload->bulk_exchange('bulk')) },
	'bulk insert and delete' => sub { commit($_[0], $_[0]->workload->bulk_insert) && commit($_[0], $_[0]->workload->bulk_delete) },
	'slow delete of rows in reused places' => \&reuse_places,
	'planted change' => sub { plant(shift, 'copy', "UPDATE %s SET amount = -1 WHERE lane = $LANE{fixed} AND n = 2") },
	'planted delete' => sub { plant(shift, 'copy', "DELETE FROM %s WHERE lane = $LANE{fixed} AND n = 2") },
	'planted loss of the log' => \&lose_log);

sub cause
{
	my ($run, $name) = @_;
	return $incidents{$name}->($run);
}

sub commit
{
	my ($run, $sql) = @_;

	$run->session('web')->sql("BEGIN; $sql COMMIT");
	return 1;
}

sub vacuum
{
	my ($run, $option) = @_;
	my $schema = $run->schema;

	$run->session('admin')->sql("VACUUM $option " . join ', ', map { $schema->name . ".$_" } $schema->tables);
	return 1;
}

# Until then, the call's snapshot keeps vacuum from old rows, and the call has not seen the latest writes.
sub wait_for_next_step
{
	my ($run) = @_;
	my $now = $run->session('admin')->sql('SELECT now()');

	return $run->wait_a_while(10, "xact_start > '$now' FROM pg_stat_activity WHERE pid = " . $run->call_pid);
}

# A copy knows a row by its place in the table.  Here new rows take the places of old ones, and are
# deleted by a transaction that stays open until idgen waits for it, or has had time to.
sub reuse_places
{
	my ($run) = @_;
	my $workload = $run->workload;
	my $deleter = $run->new_session('web');

	# A new session fills the first free places, so the second insert goes where the first did.
	my $fill = sub {
		vacuum($run, '(INDEX_CLEANUP ON)');
		$run->new_session('web')->sql($workload->bulk_insert);
	};

	$fill->();
	commit($run, $_) for $workload->bulk_exchange('scratch', 20), $workload->bulk_delete;
	wait_for_next_step($run);
	$fill->();
	$deleter->sql('BEGIN; ' . $workload->bulk_delete);
	commit($run, $workload->bulk_exchange('bulk') . $workload->bulk_update);
	wait_for_next_step($run);
	$run->wait_a_while(5, "wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = " . $run->call_pid);
	$deleter->sql('COMMIT');
	return 1;
}

# Damages the copy or the log of one table, but only while the comparison is still to come.
sub plant
{
	my ($run, $kind, $damage) = @_;
	my $schema = $run->schema->name;
	my $planted = $run->session('admin')->sql(qq{
		DO \$\$
		DECLARE
			original regclass;
			target text;
			has_rows boolean;
		BEGIN
			PERFORM set_config('campaign.planted', 'no', false);
			FOR original IN SELECT affected_table FROM public.idgen_migrations WHERE percent_copied > 0
				ORDER BY md5(affected_table::text || @{[ $run->seed ]})
			LOOP
				target := '$schema.idgen_${kind}_' || original::oid;
				CONTINUE WHEN to_regclass(target) IS NULL;
				EXECUTE format('LOCK %s', target);
				EXIT WHEN NOT EXISTS (
					SELECT FROM public.idgen_migrations WHERE affected_table = original AND stage IN ('copying', 'indexing'));
				EXECUTE format('SELECT EXISTS (TABLE %s)', target) INTO has_rows;
				EXECUTE format('$damage', target);
				PERFORM set_config('campaign.planted', CASE WHEN has_rows THEN 'yes' ELSE 'no' END, false);
				EXIT;
			END LOOP;
		EXCEPTION WHEN undefined_table THEN
			NULL;
		END \$\$;
		SHOW campaign.planted}) eq 'yes';

	$run->allow_difference if $planted;
	return $planted;
}

sub lose_log
{
	my ($run) = @_;

	commit($run, $run->workload->bulk_update);
	return plant($run, 'log', 'TRUNCATE %s');
}

1;
