# One seeded history of a partitioned table, checked against a ledger.  The rules are
# those of sql/common/partitions/partitions.sql.
#
# Every transaction that adds a row to "events" adds one to "ledger", which is never
# partitioned, with the true day.  The server's clock may run ahead of that by "skew".
package Idgen::PartitionCampaign;

use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(set_day);
use Idgen::Portable;
use Idgen::Process;
use Idgen::Traffic;
use Idgen::Util qw(plant_mistake);
use List::Util qw(shuffle);
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file system_or_bail);
use Time::HiRes qw(sleep);

my %incidents = (
	quiet => sub { },
	outage => \&outage,
	stranger => \&stranger,
	archive => \&archive,
	jump => \&jump,
	kill => \&kill_run,
	crash => \&crash,
	restore => \&restore,
	policy => \&change_policy,
	forgery => \&forgery);

sub coin { return rand() < 0.5; }

# Options: node, edition, seed, days, and count (a hash to add to).  For a planted mistake also
# mistake ([function, correct, wrong]), incidents (names, taken in turn) and schema (choices to fix).
sub new
{
	my ($class, %options) = @_;
	my $self = bless { %options, day => 0, skew => 0, faults => [] }, $class;

	srand $self->{seed};
	$self->{schema} = { (map { $_ => coin() } qw(default accounts notes row_security forced detach own_schema)), %{ $options{schema} // {} } };
	return $self;
}

sub sql
{
	my ($self, $sql) = @_;
	return $self->{node}->safe_psql('campaign', "SET client_min_messages = error; $sql");
}

sub as_owner
{
	my ($self, $sql) = @_;
	return $self->sql("SET SESSION AUTHORIZATION owner; $sql");
}

sub set_up
{
	my ($self) = @_;
	my $has = $self->{schema};

	set_day($self->{node}, 0);
	$self->{node}->sql('SET client_min_messages = error; DROP DATABASE IF EXISTS campaign WITH (FORCE); CREATE DATABASE campaign OWNER owner');
	$self->as_owner($self->{edition} eq 'C' ? 'CREATE EXTENSION idgen' : slurp_file(Idgen::Portable::script()));
	if (my ($function, @change) = @{ $self->{mistake} // [] })
	{
		$self->sql(plant_mistake($self->sql("SELECT pg_get_functiondef('idgen_internal.$function'::regproc)"), @change));
	}
	$self->as_owner(
		join ';',
		'CREATE TABLE ledger (id bigint PRIMARY KEY, day float8); CREATE SEQUENCE n; CREATE SCHEMA parts; GRANT USAGE ON SCHEMA parts TO web',
		'CREATE TABLE accounts (id bigint PRIMARY KEY); INSERT INTO accounts VALUES (0); ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web',
		q{CREATE FUNCTION new_id() RETURNS bigint RETURN idgen_bound(clock_timestamp()) + nextval('n') % 1000000},
		'CREATE TABLE events (id bigint PRIMARY KEY, account bigint DEFAULT 0) PARTITION BY RANGE (id); REVOKE DELETE, TRUNCATE ON events FROM web',
		'CREATE TABLE notes (id bigint PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE notes_default PARTITION OF notes DEFAULT',
		$has->{default} ? 'CREATE TABLE events_default PARTITION OF events DEFAULT' : (),
		$has->{accounts} ? 'ALTER TABLE events ADD FOREIGN KEY (account) REFERENCES accounts' : (),
		$has->{notes} ? 'ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES events ON DELETE CASCADE' : (),
		$has->{row_security} ? 'ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON events USING (id % 2 = 0)' : (),
		$has->{forced} ? 'ALTER TABLE events FORCE ROW LEVEL SECURITY' : ());
	return $self->change_policy;
}

sub change_policy
{
	my ($self) = @_;
	my $arguments = $self->{retain} ? '' : sprintf ', detach => %s, partition_schema => %s',
	  $self->{schema}{detach} ? 'true' : 'false', $self->{schema}{own_schema} ? q{'parts'} : 'NULL';

	$self->{retain} = 2 + int rand 3;
	return $self->as_owner(join '', map { "SELECT idgen_set_partitioning('$_', '1 day', '2 days', '$self->{retain} days' $arguments);" } qw(events notes));
}

# Writers take their tables in two random orders.  A reader fails if it misses a row that its snapshot holds.
sub start_traffic
{
	my ($self) = @_;
	my $event = "INSERT INTO events SELECT new_id() RETURNING id \\gset\nINSERT INTO ledger VALUES (:id, $self->{day});";
	my @steps = ($event, q{INSERT INTO accounts VALUES (nextval('n'));}, 'SELECT FROM notes LIMIT 1;');
	my @writers = map { join "\n", 'BEGIN;', shuffle(@steps), 'INSERT INTO notes VALUES (:id);', 'COMMIT;' } 1 .. 2;
	my @readers = map {
		"BEGIN ISOLATION LEVEL $_ READ ONLY;\nSELECT coalesce(max(id), 0) AS id FROM ledger WHERE day = $self->{day} \\gset\n\\sleep 5 ms\n"
		  . "SELECT 1 / (count(*) + (:id = 0)::int) FROM events WHERE id = :id;\nCOMMIT;"
	} 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE';

	$self->{traffic} = Idgen::Traffic->start($self->{node}, [ @writers, @writers, @readers ],
		clients => 4, rate => 300, database => 'campaign', flags => ["--random-seed=$self->{seed}"]);
	return $self->{node}->poll_query_until('campaign', "SELECT EXISTS (SELECT FROM ledger WHERE day = $self->{day})") if !$self->{traffic}->errors;
	return;
}

sub stop_traffic
{
	my ($self) = @_;
	my $traffic = delete $self->{traffic} or return;

	$self->fault(/division by zero/ ? 2 : 5, $_) for grep { /ERROR/ } $traffic->stop;
	return;
}

sub fault
{
	my ($self, $rule, $what) = @_;
	return push @{ $self->{faults} }, "rule $rule, seed $self->{seed}, day $self->{day}: $what";
}

sub set_clock
{
	my ($self) = @_;

	set_day($self->{node}, $self->{day} + $self->{skew});

	# Without a default partition, inserts need a run before them.
	return $self->{schema}{default} || $self->maintain;
}

sub start_run
{
	my ($self) = @_;
	my $role = coin() ? 'owner' : $self->{node}->sql('SELECT current_user');

	return Idgen::Process->start(
		[ qw(psql -XAtq -v VERBOSITY=verbose -U), $role, '-c', 'CALL idgen_maintain()', $self->{node}->connstr('campaign') ],
		environment => { PGAPPNAME => 'run' });
}

# A run may refuse to retire a partition; it must not fail otherwise.
sub maintain
{
	my ($self) = @_;
	my $run = $self->start_run;

	$self->{count}{runs}++;
	$run->finish;
	$self->{count}{'partitions retired'} += () = $run->output =~ /NOTICE: .*(?:dropped|detached) partition/g;
	$self->{count}{repairs} += () = $run->output =~ /were stranded/g;
	for my $line ($run->output =~ /^(?:DETAIL:  )?(public[.]\w+: .*)$/mg)
	{
		if ($line =~ /is kept, because (the clock|the table's owner|rows of table)/) { $self->{count}{"partitions kept for $1"}++; }
		else { $self->fault(5, $line); }
	}
	return;
}

# Maintenance misses some days, while rows keep coming.
sub outage
{
	my ($self) = @_;

	for (1 .. ($self->{schema}{default} ? 3 : 0))
	{
		$self->stop_traffic;
		$self->{day}++;
		$self->set_clock;
		$self->start_traffic;
	}
	return;
}

# Strangers have no true day, and may never go.
sub add_stranger
{
	my ($self, $key) = @_;
	return $self->sql("WITH e AS (INSERT INTO events VALUES ($key) RETURNING id) INSERT INTO ledger SELECT id FROM e");
}

sub stranger
{
	my ($self) = @_;
	return $self->{schema}{default} && $self->add_stranger((qw(1 1e15 2e17))[ rand 3 ] . q{::bigint + nextval('n')});
}

sub archive
{
	my ($self) = @_;
	my $from = "timestamptz '2039-01-01' + interval '$self->{day} days'";

	$self->as_owner("SELECT idgen_create_partitions('events', '1 day', $from, $from + '1 ms')");
	return $self->add_stranger("idgen_bound($from)");
}

# The clock goes ahead, or is put right.
sub jump
{
	my ($self) = @_;

	$self->stop_traffic;
	$self->{skew} = $self->{skew} ? 0 : (2, 14, 400)[ rand 3 ];
	$self->set_clock;
	return $self->start_traffic;
}

# The delay only picks the point at which the run ends.
sub kill_run
{
	my ($self) = @_;
	my $run = $self->start_run;

	sleep rand 0.2;
	$self->sql(sprintf q{SELECT pg_%s_backend(pid) FROM pg_stat_activity WHERE application_name = 'run'}, coin() ? 'cancel' : 'terminate');
	return $run->finish;
}

sub crash
{
	my ($self) = @_;

	$self->stop_traffic;
	my $run = $self->start_run;
	sleep rand 0.2;
	$self->{node}->crash;
	$run->finish;
	$self->{node}->start;
	return $self->start_traffic;
}

# Maintenance runs before the foreign keys are back.
sub restore
{
	my ($self) = @_;
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $database = $self->{node}->connstr('campaign');

	$self->stop_traffic;
	system_or_bail('pg_dump', '-Fc', '-f', $dump, $database);
	my @entries = split /^/, (run_command([ 'pg_restore', '-l', $dump ]))[0] . "\n";
	append_to_file("$dump.first", join '', grep { !/ FK CONSTRAINT | COMMENT \S+ CONSTRAINT / } @entries);
	append_to_file("$dump.last", join '', grep { / FK CONSTRAINT | COMMENT \S+ CONSTRAINT / } @entries);
	$self->{node}->sql('DROP DATABASE campaign WITH (FORCE); CREATE DATABASE campaign OWNER owner');
	system_or_bail(qw(pg_restore --single-transaction -L), "$dump.first", '-d', $database, $dump);
	$self->maintain;
	my $error = (run_command([ qw(pg_restore --single-transaction -L), "$dump.last", '-d', $database, $dump ]))[1];
	$self->fault(3, $error) if $error;
	return $self->start_traffic;
}

sub forgery
{
	my ($self) = @_;

	$self->sql(
		q{SET ROLE web; CREATE OR REPLACE TRIGGER idgen_partitioning AFTER TRUNCATE ON events EXECUTE FUNCTION
		  idgen_internal.partitioning_policy('{"step": "1 day", "ahead": "2 days", "retain": "6 hours", "time_zone": "UTC", "detach": false}')});
	return;
}

sub check
{
	my ($self) = @_;
	my $tables = q{FROM pg_class WHERE relname ~ '^events_(2|default)' AND relkind = 'r'};
	my $detached = $self->sql("SELECT string_agg(' UNION ALL SELECT id FROM ' || oid::regclass, '') $tables AND NOT relispartition");
	my ($gone, $early, $dropped, $copied, $open) = split /\n/, $self->sql(
		qq{CREATE TEMPORARY TABLE gone AS WITH g AS (DELETE FROM ledger WHERE id NOT IN (SELECT id FROM events) RETURNING *) TABLE g;
		   SELECT count(*) FROM gone;
		   SELECT count(*) FROM gone WHERE day IS NULL OR day + $self->{retain} > $self->{day};
		   SELECT count(*) FROM gone WHERE id NOT IN (SELECT 0 $detached);
		   SELECT count(*) FROM ledger l JOIN events e USING (id) WHERE NOT l.xmin = e.xmin;
		   SELECT count(*) $tables AND (has_table_privilege('web', oid, 'DELETE, TRUNCATE')
		                                OR relrowsecurity < (SELECT relrowsecurity FROM pg_class WHERE relname = 'events'))});

	$self->{count}{'rows expired'} += $gone;
	$self->fault($self->{skew} ? 3 : 1, "$early rows are gone that had not expired") if $early;
	$self->fault(1, "$dropped rows were dropped, not detached") if $dropped && $self->{schema}{detach};
	$self->fault(2, "$copied rows were copied") if $copied;
	$self->fault(4, "$open partitions are more open than their table") if $open;
	return;
}

# Returns the faults, and stops at the first day that has one.
sub run
{
	my ($self) = @_;
	my @script = @{ $self->{incidents} // [] };

	$self->set_up;
	while ($self->{day} < $self->{days} && !@{ $self->{faults} })
	{
		my $incident = $self->{incidents} ? shift @script // 'quiet' : (('quiet') x 4, sort keys %incidents)[ rand 4 + keys %incidents ];

		$self->set_clock;
		$self->check;
		$self->start_traffic;
		$incidents{$incident}->($self);
		$self->{count}{"incidents: $incident"}++;
		$self->maintain;
		$self->stop_traffic;
		$self->check;
		$self->{day}++;
	}
	return @{ $self->{faults} };
}

1;
