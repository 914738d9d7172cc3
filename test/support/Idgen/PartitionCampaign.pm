# One seeded history of a partitioned table, checked against a ledger.  The rules are
# those of sql/common/partitions/partitions.sql.
#
# Every transaction that adds a row to "events" adds one to "ledger", which is never
# partitioned, with the true day.  The server's clock may run ahead of that by "skew".
# In a history with hourly partitions, each "day" lasts an hour.
package Idgen::PartitionCampaign;

use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Partitions qw(set_day);
use Idgen::Portable;
use Idgen::Process;
use Idgen::Traffic;
use Idgen::Util qw(plant_mistake wait_for);
use List::Util qw(min shuffle);
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file system_or_bail);
use Time::HiRes qw(sleep);

my %incidents = (
	quiet => \&remove_strangers,
	outage => \&outage,
	stranger => \&stranger,
	archive => \&archive,
	jump => \&jump,
	kill => \&kill_run,
	crash => \&crash,
	restore => \&restore,
	policy => \&change_policy,
	forgery => \&forgery,
	backup => \&backup,
	abandon => \&abandon_repair,
	publication => \&change_publication);

# Returns what the current role can do with a partition, and not through its table.
my $probe = <<'SQL';
CREATE FUNCTION probe(partition regclass, is_attached boolean) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	statement text;
	seen bigint;
BEGIN
	FOREACH statement IN ARRAY ARRAY['UPDATE %s SET account = 0 WHERE false', 'DELETE FROM %s WHERE false', 'LOCK %s'] LOOP
		BEGIN
			EXECUTE format(statement, partition);
			RETURN NEXT format(statement, partition);
		EXCEPTION WHEN insufficient_privilege THEN
		END;
	END LOOP;
	EXECUTE format('SELECT count(*) FROM ONLY %s', partition) INTO seen;
	IF NOT is_attached OR seen <> (SELECT count(*) FROM events WHERE tableoid = partition) THEN
		RETURN NEXT format('read %s rows of %s', seen, partition);
	END IF;
EXCEPTION WHEN insufficient_privilege THEN
END $$
SQL

sub coin { return rand() < 0.5; }

# Options: node, subscriber (a node), edition, seed, days, and count (a hash to add to).  To show
# that a fault is caught, also mistake ([function, correct, wrong]) or script (an older release's),
# rule (the only one to check), incidents (names, taken in turn), and choices to fix: schema, jump
# and stalled_dumps.
sub new
{
	my ($class, %options) = @_;
	my $self = bless { %options, day => 0, skew => 0, slack => 0, faults => [] }, $class;

	srand $self->{seed};
	$self->{schema} = { (map { $_ => coin() } qw(default accounts notes row_security forced detach own_schema hourly fenced)), %{ $options{schema} // {} } };
	$self->{hours} = $self->{schema}{hourly} ? 1 : 24;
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
	$self->unsubscribe;
	$self->{node}->sql('SET client_min_messages = error; DROP DATABASE IF EXISTS campaign WITH (FORCE); CREATE DATABASE campaign OWNER owner');
	$self->as_owner($self->{script} // ($self->{edition} eq 'C' ? 'CREATE EXTENSION ' . Idgen::Node::default_kind() : slurp_file(Idgen::Portable::script())));

	# Any row makes a partition count as large.
	$self->sql('CREATE OR REPLACE FUNCTION idgen_internal.needs_fence(bytes bigint) RETURNS boolean RETURN bytes > 0') if $has->{fenced};
	if (my ($function, @change) = @{ $self->{mistake} // [] })
	{
		$self->sql(plant_mistake($self->sql("SELECT pg_get_functiondef('idgen_internal.$function'::regproc)"), @change));
	}
	$self->as_owner(
		join ';',
		'CREATE TABLE gate ()',
		'CREATE TABLE ledger (id bigint PRIMARY KEY, day float8); CREATE SEQUENCE n; CREATE SCHEMA parts; GRANT USAGE ON SCHEMA parts TO web',
		'CREATE TABLE accounts (id bigint PRIMARY KEY); INSERT INTO accounts VALUES (0); ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web',
		q{CREATE FUNCTION new_id() RETURNS bigint RETURN idgen_bound(clock_timestamp()) + nextval('n') % 1000000},
		'CREATE TABLE events (id bigint PRIMARY KEY, account bigint DEFAULT 0) PARTITION BY RANGE (id); REVOKE DELETE, TRUNCATE ON events FROM web',
		q{CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege; END'},
		'CREATE TRIGGER guard BEFORE UPDATE ON events EXECUTE FUNCTION guard()',
		$probe,
		'CREATE TABLE notes (id bigint PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE notes_default PARTITION OF notes DEFAULT',
		$has->{default} ? 'CREATE TABLE events_default PARTITION OF events DEFAULT' : (),
		$has->{accounts} ? 'ALTER TABLE events ADD FOREIGN KEY (account) REFERENCES accounts' : (),
		$has->{notes} ? 'ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES events ON DELETE CASCADE' : (),
		$has->{row_security} ? 'ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON events USING (id % 2 = 0)' : (),
		$has->{forced} ? 'ALTER TABLE events FORCE ROW LEVEL SECURITY' : ());
	$self->change_policy;
	$self->sql('CREATE PUBLICATION feed FOR TABLE events WITH (publish_via_partition_root)');
	return $self->subscribe;
}

# The subscriber's table is not partitioned, and keeps every row.
sub subscribe
{
	my ($self) = @_;

	return if $self->{names_partitions};
	$self->{subscriber}->sql(
		sprintf q{SET client_min_messages = error; DROP TABLE IF EXISTS events; CREATE TABLE events (id bigint PRIMARY KEY, account bigint);
		          CREATE SUBSCRIPTION feed CONNECTION '%s dbname=campaign' PUBLICATION feed}, $self->{node}->connstr);
	return $self->{subscriber}->wait_until(q{bool_and(srsubstate = 'r') FROM pg_subscription_rel});
}

sub unsubscribe
{
	my ($self) = @_;
	return $self->{subscriber}->sql('SET client_min_messages = error; DROP SUBSCRIPTION IF EXISTS feed');
}

# Without publish_via_partition_root the subscriber can take no row, and each run must say so.
sub change_publication
{
	my ($self) = @_;

	$self->unsubscribe;
	$self->{names_partitions} = !$self->{names_partitions};
	$self->sql(sprintf 'ALTER PUBLICATION feed SET (publish_via_partition_root = %s)', $self->{names_partitions} ? 'false' : 'true');
	return $self->subscribe;
}

sub change_policy
{
	my ($self) = @_;
	my $arguments = $self->{retain} ? '' : sprintf ', detach => %s, partition_schema => %s',
	  $self->{schema}{detach} ? 'true' : 'false', $self->{schema}{own_schema} ? q{'parts'} : 'NULL';

	$self->{retain} = 2 + int rand 3;
	my $unit = $self->{schema}{hourly} ? 'hours' : 'days';
	return $self->as_owner(join '', map { "SELECT idgen_set_partitioning('$_', '1 $unit', '2 $unit', '$self->{retain} $unit' $arguments);" } qw(events notes));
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
	return wait_for('a row', sub { $self->{traffic}->errors || $self->sql("SELECT 1 FROM ledger WHERE day = $self->{day} LIMIT 1") });
}

sub stop_traffic
{
	my ($self) = @_;
	my $traffic = delete $self->{traffic} or return;

	$self->fault(/division by zero/ ? 6 : /idgen_fence/ ? 4 : 7, $_) for grep { /ERROR/ } $traffic->stop;
	return;
}

sub fault
{
	my ($self, $rule, $what) = @_;
	return if $rule != ($self->{rule} // $rule);
	return push @{ $self->{faults} }, "rule $rule, seed $self->{seed}, day $self->{day}: $what";
}

sub set_clock
{
	my ($self) = @_;

	set_day($self->{node}, ($self->{day} + $self->{skew}) * $self->{hours} / 24);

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
	my ($self, $run) = @_;

	$run //= $self->start_run;
	$self->{count}{runs}++;
	$run->finish;
	$self->{count}{'partitions retired'} += () = $run->output =~ /NOTICE: .*(?:dropped|detached) partition/g;
	$self->{count}{repairs} += () = $run->output =~ /were stranded/g;
	$self->{count}{'runs that wait for time to pass'}++ if $run->output =~ /has not seen the time/;
	$self->fault(5, 'a run did not report the publication') if $self->{names_partitions} && $run->output !~ /publication feed/;
	for my $line ($run->output =~ /^(?:DETAIL:  )?(public[.]\w+: .*)$/mg)
	{
		if ($line =~ /is kept, because (the table's owner|rows of table)/) { $self->{count}{"partitions kept for $1"}++; }
		elsif ($line =~ /a row with an unexpected key/) { $self->{count}{'fences breached'}++; }
		else { $self->fault(7, $line); }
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

# The owner follows the advice for keys that keep the default partition from being repaired.
sub remove_strangers
{
	my ($self) = @_;

	return $self->sql(
		q{WITH e AS (DELETE FROM events WHERE id IN (SELECT id FROM ledger WHERE day IS NULL)
		             AND tableoid = (SELECT partition FROM idgen_partitions('events') WHERE is_default) RETURNING id)
		  DELETE FROM ledger WHERE id IN (TABLE e)});
}

sub archive
{
	my ($self) = @_;
	my $from = "timestamptz '2039-01-01' + interval '$self->{day} days'";

	$self->as_owner("SELECT idgen_create_partitions('events', '1 day', $from, $from + '1 ms')");
	return $self->add_stranger("idgen_bound($from)");
}

# The clock goes ahead, or is put right.  A jump may age rows by "slack".
sub jump
{
	my ($self) = @_;

	$self->stop_traffic;
	$self->{skew} = $self->{skew} ? 0 : $self->{jump} // (1, 2, 8, 14, 400)[ rand 5 ];
	$self->{slack} = $self->{skew} && min($self->{retain} / 2, 26 / $self->{hours});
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

# A run is killed while a reader keeps it from a repair, and the next comes too late.
sub abandon_repair
{
	my ($self) = @_;

	$self->outage;
	$self->stop_traffic;
	my $reader = $self->hold('LOCK ONLY events IN ACCESS SHARE MODE');
	my $run = $self->start_run;
	wait_for(
		'the run to wait or end',
		sub {
			$self->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'run' AND wait_event = 'PgSleep'});
			return !Idgen::Node::process_is_alive($run->{pid});
		});
	$run->finish;
	$reader->quit;
	$self->{count}{'fences left behind'}++ if $self->sql(q{SELECT 1 FROM pg_constraint WHERE conname ~ '^idgen_fence' LIMIT 1});
	$self->outage for 1 .. 2;
	return;
}

sub hold
{
	my ($self, $sql) = @_;
	my $session = $self->{node}->background_psql('campaign');

	$session->query_safe("BEGIN; $sql");
	return $session;
}

# A dump takes its snapshot at a random moment of a run, or else before it.  It may have to wait
# for its first lock until the run is over.  It must fail, or restore to its own ledger.
sub backup
{
	my ($self) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my ($is_early, $is_stalled) = map { $self->{stalled_dumps} // coin() } 1 .. 2;

	$self->outage if $self->{stalled_dumps} // coin();
	my $gate = $self->hold($is_stalled ? 'LOCK gate' : 'SELECT 1');
	my $run = $is_early ? undef : $self->start_run;
	sleep rand 0.3 if $run;
	my $dump = Idgen::Process->start([ qw(pg_dump -Fc -Z0 -f), $file, $self->{node}->connstr('campaign') ]);
	wait_for('the dump to stall or fail',
		sub { !$is_stalled || $dump->output || $self->sql(q{SELECT 1 FROM pg_locks WHERE relation = 'gate'::regclass AND NOT granted}) });
	$self->maintain($run);
	$gate->quit;
	return $self->{count}{'dumps that failed'}++ if $dump->finish;

	$self->{count}{'dumps restored'}++;
	$self->{node}->sql('SET client_min_messages = error; DROP DATABASE IF EXISTS restored; CREATE DATABASE restored OWNER owner');
	my $error = (run_command([ qw(pg_restore --single-transaction -d), $self->{node}->connstr('restored'), $file ]))[1];
	return $self->fault(1, "a dump does not restore: $error") if $error;

	my $lost = $self->{node}->safe_psql('restored', 'SELECT count(*) FROM ledger WHERE id NOT IN (SELECT id FROM events) AND ' . $self->is_alive);
	return $lost && $self->fault(1, "a dump lacks $lost rows");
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
	$self->unsubscribe;
	$self->{node}->sql('DROP DATABASE campaign WITH (FORCE); CREATE DATABASE campaign OWNER owner');
	system_or_bail(qw(pg_restore --single-transaction -L), "$dump.first", '-d', $database, $dump);
	$self->maintain;
	my $error = (run_command([ qw(pg_restore --single-transaction -L), "$dump.last", '-d', $database, $dump ]))[1];
	$self->fault(2, $error) if $error;
	$self->subscribe;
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

# SQL for "this row of the ledger may not be gone yet"
sub is_alive
{
	my ($self) = @_;
	return "(day IS NULL OR day + $self->{retain} - $self->{slack} > $self->{day})";
}

my $partitions = q{FROM pg_class WHERE relname ~ '^events_(2|default)' AND relkind IN ('r', 'p')};

sub check
{
	my ($self) = @_;
	my $is_alive = $self->is_alive;
	my $detached = $self->sql("SELECT string_agg(' UNION ALL SELECT id FROM ' || oid::regclass, '') $partitions AND NOT relispartition");
	my ($gone, $early, $dropped, $copied) = split /\n/, $self->sql(
		qq{CREATE TEMPORARY TABLE gone AS WITH g AS (DELETE FROM ledger WHERE id NOT IN (SELECT id FROM events) RETURNING *) TABLE g;
		   SELECT count(*) FROM gone;
		   SELECT count(*) FROM gone WHERE $is_alive;
		   SELECT count(*) FROM gone WHERE id NOT IN (SELECT 0 $detached);
		   SELECT count(*) FROM ledger l JOIN events e USING (id) WHERE NOT l.xmin = e.xmin});

	$self->{count}{'rows expired'} += $gone;
	$self->fault(2, "$early rows are gone that had not expired") if $early;
	$self->fault(2, "$dropped rows were dropped, not detached") if $dropped && $self->{schema}{detach};
	$self->fault(6, "$copied rows were copied") if $copied;
	return;
}

sub check_partitions
{
	my ($self) = @_;
	my ($tried, @ways) = split /\n/, $self->sql("SET ROLE web; SELECT count(*) $partitions; SELECT probe(oid, relispartition) $partitions");

	$self->{count}{'partitions tried directly'} += $tried;
	return @ways && $self->fault(3, "role web can $ways[0]");
}

# A repair may miss one run, if rows arrive just beyond it.  Keys that are no IDs stop it for good.
sub check_healing
{
	my ($self) = @_;
	my ($stranded, $has_odd_keys) = split /[|]/, $self->sql(
		q{SELECT coalesce(default_rows, 0), kept::text ~ 'serial keys|another scheme' FROM idgen_partitioning WHERE parent = 'events'::regclass}), -1;

	$self->{count}{'days on which odd keys excused stranded rows'}++ if $stranded && $has_odd_keys eq 't';
	$self->{days_stranded} = $stranded && $has_odd_keys ne 't' ? 1 + ($self->{days_stranded} // 0) : 0;
	return $self->{days_stranded} > 1 && $self->fault(4, "$stranded rows stay in the default partition");
}

sub check_subscriber
{
	my ($self) = @_;

	return if $self->{names_partitions};

	# After the clock went back, nothing but a commit flushes the log.
	$self->{node}->wait_for_catchup('feed', 'replay', $self->sql(q{SELECT pg_logical_emit_message(true, '', '')}));
	my %has = map { $_ => 1 } split /\n/, $self->{subscriber}->sql('SELECT id FROM events');
	my @ids = split /\n/, $self->sql('SELECT id FROM ledger');
	my $missing = grep { !$has{$_} } @ids;

	$self->{count}{'rows found on the subscriber'} += @ids - $missing;
	return $missing && $self->fault(5, "the subscriber lacks $missing rows");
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
		$self->check_partitions;
		$self->check_healing;
		$self->check_subscriber;
		$self->{day}++;
	}
	$self->unsubscribe;
	return @{ $self->{faults} };
}

1;
