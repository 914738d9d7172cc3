# Failures of a Patroni cluster under load, and what each costs.
#
# Two clients insert on the primary, one through idgen and one through a sequence.
# One more on each node only draws IDs, so two nodes on one worker ID would soon
# repeat each other.
package Drill;

use strict;
use warnings FATAL => 'all';

use Idgen::Figure qw(record_figure);
use Idgen::Load;
use Idgen::Util qw(seconds_now wait_for);
use List::Util qw(first min);
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

# Inserts are compared in tenths of a second.
sub tenth_of
{
	my ($id) = @_;
	return int(($id >> 22) / 100);
}

sub start
{
	my ($class, $cluster) = @_;

	$cluster->primary->sql(
		'CREATE TABLE by_idgen (id bigint PRIMARY KEY DEFAULT idgen_next());
		 CREATE TABLE by_sequence (id bigserial PRIMARY KEY)');
	return bless {
		cluster => $cluster,
		idgen => Idgen::Load->launch($cluster, 'INSERT INTO by_idgen DEFAULT VALUES RETURNING id'),
		sequence => Idgen::Load->launch($cluster, 'INSERT INTO by_sequence DEFAULT VALUES RETURNING idgen_bound(clock_timestamp())'),
		readers => { map { $_->name => Idgen::Load->launch($_, 'SELECT unnest(idgen_next_batch(10))') } $cluster->members },
	}, $class;
}

# Waits until every node that can have a lease has one, and both inserts work.
sub settle
{
	my ($self) = @_;

	$self->{cluster}->wait_until_whole;
	$_->wait_for_status(q{state IN ('ready', 'standby')}) for $self->{cluster}->members;
	$self->{$_}->wait_for_ids for qw(idgen sequence);
	return;
}

# Runs a failure, and records for how long each kind of insert did not work.
sub measure
{
	my ($self, $name, $failure) = @_;

	$self->settle;
	my $first = tenth_of(($self->{sequence}->ids)[-1]);
	$failure->();
	$self->settle;

	my $end = min map { tenth_of(($self->{$_}->ids)[-1]) } qw(idgen sequence);
	for my $kind (qw(sequence idgen))
	{
		my %inserted = map { tenth_of($_) => 1 } $self->{$kind}->ids;

		record_figure("$name: time without inserts ($kind)", grep({ !$inserted{$_} } $first .. $end) / 10, 's');
	}
	return;
}

# Switches over, and records how long the old primary takes to make IDs again.
sub switch_over
{
	my ($self) = @_;
	my $cluster = $self->{cluster};
	my ($old, $new) = ($cluster->primary, $cluster->standbys);
	my $reader = $self->{readers}{ $old->name };
	my $requested = $old->sql('SELECT idgen_bound(now())');

	$cluster->switch_to($new);
	return if $old->status('scope') eq 'server';

	my $started = $old->sql('SELECT idgen_bound(pg_postmaster_start_time())');
	$reader->wait_for_ids;
	my $id = first { $_ > $started } $reader->ids;
	return record_figure('Switchover: from the request to the old primary\'s new lease', (tenth_of($id) - tenth_of($requested)) / 10, 's');
}

sub switch_over_and_back
{
	my ($self) = @_;
	my $cluster = $self->{cluster};
	my ($old, $new) = ($cluster->primary, $cluster->standbys);

	$cluster->switch_to($_) for $new, $old;
	return;
}

# Patroni starts the server again as a standby, and promotes it.
sub kill_postmaster
{
	my ($self) = @_;
	my $primary = $self->{cluster}->primary;
	my $offset = $primary->log_size;

	kill 'KILL', $primary->postmaster_pid;
	return wait_for('a restart', sub { $primary->count_in_log(qr/ready to accept/, $offset) });
}

# Kills the primary and its Patroni after writes that no standby has received,
# and brings it back.  With "lives_on", the server runs on beside its successor.
sub lose_primary
{
	my ($self, %options) = @_;
	my $cluster = $self->{cluster};
	my ($old, @standbys) = ($cluster->primary, $cluster->standbys);
	my $offset = $old->log_size;
	my $until = seconds_now() + 4;

	kill 'STOP', split /\n/, $old->sql('SELECT pid FROM pg_stat_replication');
	$self->{sequence}->wait_for_ids while seconds_now() < $until;
	$old->stop_patroni('KILL');
	$old->crash unless $options{lives_on};

	my $new = wait_for('a promotion', sub { first { $_->satisfies('NOT pg_is_in_recovery()') } @standbys });
	if ($options{lives_on})
	{
		$new->wait_for_status(q{ids_issued > 10000});

		# Worker IDs that merely differ prove nothing, as this standby has seen the old claim.
		isnt($new->status('worker_id / 16'), $old->status('worker_id / 16'), 'two primaries make IDs, from different banks');
		$old->crash;
	}
	$old->start_patroni;
	$old->wait_until('pg_is_in_recovery()');
	$cluster->wait_until_whole;
	return ok($old->count_in_log(qr/pg_rewind exit code=0/, $offset), 'pg_rewind brought the old primary back');
}

# The failures that every set-up goes through.
sub run
{
	my ($self) = @_;
	my $cluster = $self->{cluster};

	$self->measure('Switchover', sub { $self->switch_over });
	$self->measure('Switchover and straight back', sub { $self->switch_over_and_back });
	$self->measure('kill -9 of the postmaster', sub { $self->kill_postmaster });

	my $lost = $cluster->primary;
	$self->measure('Loss of the primary, and pg_rewind', sub { $self->lose_primary });
	$self->measure('Fail back', sub { $cluster->switch_to($lost) });
	return;
}

# Stops the load and checks its IDs.  Returns how many inserts idgen refused.
sub finish
{
	my ($self) = @_;
	my @loads = ($self->{idgen}, values %{ $self->{readers} });

	$_->stop for @loads, $self->{sequence};
	my ($ids, $duplicates) = split ' ', (run_command([ 'build/count', 12, map { $_->file } @loads ]))[0];
	my $refused = grep { /ID00\d/ } $self->{idgen}->errors;

	record_figure('IDs received by clients', $ids, 'IDs');
	record_figure('Duplicates', $duplicates, 'IDs');
	record_figure('Inserts that idgen refused', $refused, 'inserts');
	cmp_ok($ids, '>', 10_000, 'the clients received IDs');
	is($duplicates, 0, 'none repeats');
	return $refused;
}

1;
