# One seeded run of the migration campaign.  A random schema is widened, online or by the locking
# plan, and perhaps partitioned, beside a random workload and random incidents.
#
# PostgreSQL is the oracle: the rows must be those of a ledger (Workload.pm), and all else must be
# as in a twin that got a plain ALTER TABLE (Twin.pm).  Only idgen's public calls are used.  The seed
# fixes the schema and the incidents, but not how the sessions interleave.
package Idgen::MigrationCampaign;

use strict;
use warnings FATAL => 'all';

use Carp;
use Digest::MD5 qw(md5);
use Idgen::MigrationCampaign::Incidents qw(cause);
use Idgen::MigrationCampaign::Schema qw(pick chance %LANE $CLIENTS);
use Idgen::MigrationCampaign::Twin;
use Idgen::MigrationCampaign::Workload;
use Idgen::Session;
use Idgen::Traffic;
use Idgen::Util qw(seconds_now);
use List::Util qw(shuffle uniq);
use PostgreSQL::Test::Utils qw(slurp_file);
use Time::HiRes qw(sleep);

my @plants = ('planted change', 'planted delete', 'planted loss of the log');
my @interruptions = qw(cancel kill undo);
my @writes = ('vacuum', 'bulk update', 'bulk exchange', 'bulk insert and delete');
my $patience_with_release = 10;    # seconds for a swap, which some traffic postpones for good there
my $plan_attempts = 20;
my $reuse = 'slow delete of rows in reused places';

# Any eight seeds in a row take each of these courses: the route, whether the table is partitioned
# afterwards, and the incidents that are sure to come after the first batch and before the swap.
# After the first eight, which must be quick, others come by chance.  When the online route refuses
# a schema, the locking plan takes over.
my @courses = (
	{ route => 'plan', partition => 1, before_swap => ['cancel'] },
	{ route => 'online', before_swap => [$reuse], obstacle => 'idle reader' },
	{ route => 'online', after_batch => ['planted change'], before_swap => ['bulk update'] },
	{ route => 'online', partition => 1, before_swap => [ 'kill', 'vacuum' ] },
	{ route => 'online', after_batch => ['planted loss of the log'], before_swap => ['bulk insert and delete'] },
	{ route => 'online', refusable => 1 },
	{ route => 'online', after_batch => ['vacuum full'], before_swap => [ 'undo', 'bulk exchange' ] },
	{ route => 'online', partition => 1, after_batch => ['planted delete'], obstacle => 'old snapshot' });

sub round { return scalar @courses; }

# Gives a server the roles, and the database "blank", in which the SQL installs idgen.
sub prepare_server
{
	my ($node, $installation) = @_;

	$node->sql(Idgen::MigrationCampaign::Schema::roles() . '; CREATE DATABASE blank OWNER owner TEMPLATE template0');
	Idgen::Session->new($node, 'blank', 'owner')->sql($installation);
	return;
}

# Options: node, seed, count (a hash to add to), and release, if the server has an earlier one.
# Everything is drawn here, since making a temporary file draws numbers too.
sub new
{
	my ($class, %options) = @_;
	my $self = bless { %options, faults => [] }, $class;
	my $course = $courses[ $self->{seed} % @courses ];
	my $some = sub { grep { chance(0.15) && $self->{seed} > @courses } @_ };

	# The first numbers of neighboring seeds would be alike.
	srand unpack 'N', md5($self->{seed});
	$self->{schema} = Idgen::MigrationCampaign::Schema->draw(%options, %$course);
	$self->{workload} = Idgen::MigrationCampaign::Workload->new($self->{schema});
	@$self{qw(route partition)} = @$course{qw(route partition)};
	$self->{caller} = pick('deployer', 'admin', $self->{schema}->has_several_owners ? () : ($self->{schema}->owner) x 3);
	$self->{caller_path} = pick('', $self->{schema}->search_path);
	$self->{protocol} = pick(qw(simple prepared));
	$self->{batch_rows} = pick(100, 300, 1000);
	$self->{obstacle} = $course->{obstacle} // pick('idle reader', $self->{seed} > @courses ? 'old snapshot' : ());
	$self->{incidents} = {
		after_batch => [ @{ $course->{after_batch} // [] }, $some->(@writes) ],
		on_the_way => [ shuffle $some->(@interruptions, @writes), $course->{after_batch} ? $some->(@plants) : () ],
		before_swap => [ @{ $course->{before_swap} // [] }, shuffle $some->(@interruptions, @writes, $reuse) ],
		after_swap => [ chance(0.4) ? pick(qw(cancel kill)) : () ],
		partitioning => [ shuffle $some->(@interruptions, @writes) ] };
	$self->{stage_of_incidents} = pick(qw(copying indexing replaying comparing));
	srand;
	return $self;
}

sub seed { return shift->{seed}; }
sub schema { return shift->{schema}; }
sub workload { return shift->{workload}; }
sub call_pid { return shift->{call}->pid; }
sub orders { return shift->{schema}->name . '.orders'; }

sub description
{
	my ($self) = @_;
	my $incidents = $self->{incidents};

	return join '; ', "$self->{route} route as $self->{caller}", $self->{obstacle}, "$self->{protocol} protocol",
	  join(', ', $self->{schema}->traits), map { "$_: " . join ', ', @{ $incidents->{$_} } } sort keys %$incidents;
}

sub count
{
	my ($self, $what, $number) = @_;

	$self->{count}{$what} += $number // 1;
	return;
}

# Notes faults of one kind; the first few tell the story.
sub fault
{
	my ($self, $kind, @details) = @_;

	push @{ $self->{faults} }, map { "$kind: " . substr $_, 0, 1500 } grep { defined && length } (uniq @details)[ 0 .. 2 ];
	return;
}

sub allow_difference
{
	my ($self) = @_;

	$self->{planted} = 1;
	return;
}

sub new_session
{
	my ($self, $role) = @_;
	return Idgen::Session->new($self->{node}, 'subject', $role);
}

sub session
{
	my ($self, $role) = @_;
	return $self->{sessions}{$role} //= $self->new_session($role);
}

sub holds
{
	my ($self, $condition) = @_;
	return $self->session('admin')->sql("SELECT $condition") eq 't';
}

# Waits until the condition holds, the call ends or the time is up; returns whether it held.
sub wait_a_while
{
	my ($self, $seconds, $condition) = @_;
	my $deadline = seconds_now() + $seconds;

	until ($self->holds($condition))
	{
		return 0 if !$self->{call}->is_busy(0.01) || seconds_now() > $deadline;
	}
	return 1;
}

sub wait_until
{
	my ($self, $condition) = @_;

	return 1 if $self->wait_a_while($PostgreSQL::Test::Utils::timeout_default, $condition);
	croak "timed out waiting for $condition, after: $self->{call}{printed}" if $self->{call}->is_busy;
	return 0;
}

sub stages
{
	my ($self) = @_;
	return $self->session('admin')->sql(q{SELECT string_agg(DISTINCT stage, ' and ') FROM public.idgen_migrations});
}

# Runs one of idgen's calls in the background, as the caller.
sub start_call
{
	my ($self, $sql) = @_;

	$self->{call} = $self->new_session($self->{caller})->start("$self->{caller_path} $sql");
	return;
}

# Waits for the call, and returns its error.
sub finish_call
{
	my ($self) = @_;

	$self->{call}->finish;
	return $self->{call}->error;
}

# Stops the call with this function, does what is to be done in between, and repeats the call.
sub interrupt
{
	my ($self, $function, $in_between) = @_;
	my $stages = $self->stages || 'no stage';

	# A cancel that finds the session between two statements is lost.
	$self->session('admin')->sql("SELECT $function(@{[ $self->call_pid ]})") while $self->{call}->is_busy(0) && $self->{call}->is_busy(0.002);
	my $error = $self->finish_call or return 0;

	croak "the call failed: $error" if $error !~ /\A\w+: +(?:57014|57P01)|\Athe session ended/;
	$self->count("interrupted: $stages");
	$in_between->() if $in_between;
	$self->start_call($self->{statement});
	return 1;
}

sub undo
{
	my ($self) = @_;
	my $obstacle;
	my $undo = sub {
		$obstacle = $self->remove_obstacle;
		$self->start_call("CALL public.idgen_undo_migration('@{[ $self->orders ]}')");
		$self->fault('failed undo', $self->finish_call);
		$self->fault('left after an undo', $self->leftovers);
	};

	return 0 unless $self->interrupt('pg_cancel_backend', $undo);
	$self->wait_until('EXISTS (SELECT FROM public.idgen_migrations)');
	$self->add_obstacle($obstacle) if $obstacle;
	return 1;
}

sub cause_incidents
{
	my ($self, @names) = @_;

	for my $name (@names)
	{
		if ($self->{release} && $name =~ /^planted/) { $self->count("left out: $name"); }
		elsif ($self->{call}->is_busy && cause($self, $name)) { $self->count("incident: $name"); }
		else { $self->count('incidents that came too late'); }
	}
	return;
}

# An idle reader has a lock and no snapshot; an old snapshot has no lock.  Either delays the swap.
sub add_obstacle
{
	my ($self, $kind) = @_;

	$self->{obstructor} = $self->new_session('web');
	$self->{obstructor}->sql(
		$kind eq 'idle reader' ? "BEGIN; SELECT FROM @{[ $self->orders ]} LIMIT 1" : 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$self->{obstructed_by} = $kind;
	return;
}

# Returns the kind of the obstacle, if there was one.
sub remove_obstacle
{
	my ($self) = @_;
	my $session = delete $self->{obstructor} or return;

	$self->read_snapshot($session) if $self->{obstructed_by} eq 'old snapshot';
	$session->sql('COMMIT');
	return $self->{obstructed_by};
}

sub wait_at_obstacle
{
	my ($self) = @_;

	# A call also asks for the swap's locks at its start, to rehearse.
	$self->wait_until(q{bool_and(stage NOT IN ('copying', 'recopying', 'indexing')) FROM public.idgen_migrations})
	  if $self->{current_route} eq 'online';
	return $self->{call}->is_busy(0.3) if $self->{obstructed_by} eq 'old snapshot';    # in which time it must not swap
	return $self->wait_until($self->{obstructor}->pid . ' = ANY (pg_blocking_pids(' . $self->call_pid . '))');
}

sub read_snapshot
{
	my ($self, $session) = @_;
	my $workload = $self->{workload};
	my $rows = "lane <> $LANE{fixed}";

	$self->fault('wrong rows in a snapshot', $session->sql(join ';', $workload->all_differences($rows), $workload->view_differences($LANE{bulk})));
	return;
}

# Takes one snapshot after another until the table has been replaced, so that the last is older than
# the swap.  Each then reads everything and writes a row.
sub straddle_swap
{
	my ($self, $is_replaced) = @_;
	my $deadline = seconds_now() + ($self->{release} ? $patience_with_release : $PostgreSQL::Test::Utils::timeout_default);
	my $reader = $self->session('web');

	while ($self->{call}->is_busy && seconds_now() < $deadline)
	{
		if ($reader->sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT $is_replaced") eq 't')
		{
			$reader->sql('COMMIT');
			return;
		}
		$self->remove_obstacle;
		if ($self->wait_a_while(0.5, $is_replaced))
		{
			$self->count('snapshots read across a swap');
			$self->cause_incidents(@{ $self->{incidents}{after_swap} });
			$self->read_snapshot($reader);
			$reader->sql($self->{workload}->bulk_exchange('bulk', 2));
		}
		$reader->sql('COMMIT');
	}
	return unless $self->{call}->is_busy;
	$self->fault('no end', 'steady traffic postpones the swap, in stage ' . $self->stages);
	$self->stop_traffic;
	return;
}

# A condition that holds once another table has this one's name.
sub replacement_of
{
	my ($self, $table) = @_;
	my $oid = "'@{[ $self->{schema}->name ]}.$table'::regclass::oid";

	return "$oid <> " . $self->session('admin')->sql("SELECT $oid");
}

# Whether the dry run succeeds.  Only a refusal with a known ground is no fault.
sub passes_dry_run
{
	my ($self, $call) = @_;
	my $ground = $self->{schema}->ground_for_refusal;

	$self->start_call("CALL public.$call, dry_run => true)");
	my $error = $self->finish_call;

	$self->fault('left after a dry run', $self->leftovers);
	return 1 unless $error;
	croak "the dry run failed: $error" unless $ground && $error =~ /\AERROR: +55000/;
	$self->count("excused: refused because $ground");
	return 0;
}

sub widen_online
{
	my ($self) = @_;
	my $incidents = $self->{incidents};
	my $call = "idgen_migrate('@{[ $self->orders ]}', 'id', batch_rows => $self->{batch_rows}";
	my $is_replaced = $self->replacement_of('lines');

	return 0 unless $self->passes_dry_run($call);
	$self->{statement} = "CALL public.$call, pause => '5 ms')";
	$self->add_obstacle($self->{obstacle}) if $self->{obstacle} eq 'old snapshot';
	if (@{ $incidents->{after_batch} })
	{
		$self->start_call("CALL public.$call, pause => '1 min')");
		$self->wait_until('EXISTS (SELECT FROM public.idgen_migrations WHERE percent_copied > 0 AND stage = \'copying\')');
		$self->cause_incidents(@{ $incidents->{after_batch} }, 'cancel');
	}
	else
	{
		$self->start_call($self->{statement});
	}
	$self->wait_until('EXISTS (SELECT FROM public.idgen_migrations)');
	$self->add_obstacle($self->{obstacle}) if $self->{obstacle} eq 'idle reader';
	$self->wait_a_while(1, "EXISTS (SELECT FROM public.idgen_migrations WHERE stage = '$self->{stage_of_incidents}')")
	  if @{ $incidents->{on_the_way} };
	$self->cause_incidents(@{ $incidents->{on_the_way} });
	for my $incident (@{ $incidents->{before_swap} })
	{
		$self->cause_incidents($incident) if $self->wait_at_obstacle;
	}
	$self->count("delayed by: $self->{obstacle}") if $self->wait_at_obstacle;
	$self->remove_obstacle if $self->{obstacle} eq 'old snapshot';
	$self->straddle_swap($is_replaced);
	return 1;
}

sub widen_by_plan
{
	my ($self) = @_;

	$self->{statement} = "SELECT statement FROM public.idgen_migration_plan('@{[ $self->orders ]}', 'id') \\gexec";
	$self->add_obstacle('idle reader');
	$self->start_call($self->{statement});
	$self->cause_incidents(grep { /cancel|kill/ } @{ $self->{incidents}{before_swap} }) if $self->wait_at_obstacle;
	$self->remove_obstacle;

	# The manual allows a plan to fail for want of a lock, if it then changes nothing.
	for (1 .. $plan_attempts)
	{
		last if $self->finish_call !~ /\AERROR: +(?:40P01|55P03)/;
		$self->count('excused: a plan did not get its locks, and was run again');
		$self->start_call($self->{statement});
	}
	return 1;
}

sub partition
{
	my ($self) = @_;
	my $call = "idgen_partition_table('@{[ $self->orders ]}', '1 day'";
	my $is_replaced = $self->replacement_of('orders');

	return 0 unless $self->passes_dry_run($call);
	$self->{statement} = "CALL public.$call)";
	$self->start_call($self->{statement});
	$self->wait_until('EXISTS (SELECT FROM public.idgen_migrations)');
	$self->add_obstacle('idle reader');
	for my $incident (@{ $self->{incidents}{partitioning} })
	{
		$self->cause_incidents($incident) if $self->wait_at_obstacle;
	}
	$self->straddle_swap($is_replaced);
	return 1;
}

# A table that the locking plan rewrites looks empty to an older snapshot, as the manual says.
sub start_traffic
{
	my ($self, $route) = @_;
	my @scripts = $self->{workload}->scripts('READ COMMITTED', $route eq 'plan' ? () : 'REPEATABLE READ');

	$self->{traffic} = Idgen::Traffic->start(
		$self->{node}, \@scripts,
		database => 'subject',
		clients => $CLIENTS,
		rate => 100,
		flags => [ '--username=web', "--jobs=$CLIENTS", "--protocol=$self->{protocol}", "--random-seed=$self->{seed}" ]);
	return;
}

sub stop_traffic
{
	my ($self) = @_;
	my $traffic = delete $self->{traffic} or return;

	$self->fault('failed transaction', $traffic->stop);
	$self->count('transactions', scalar(() = $traffic->durations));
	return;
}

sub leftovers
{
	my ($self) = @_;
	my $pattern = '^idgen_(copy|shadow|log|pending|mirror|old|index|statistics|parent|runner|as_owner)_';

	return $self->session('admin')->sql(qq{
		SELECT relname FROM pg_class WHERE relname ~ '$pattern'
		UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '$pattern'
		UNION ALL SELECT stxname FROM pg_statistic_ext WHERE stxname ~ '$pattern'
		UNION ALL SELECT tgname FROM pg_trigger WHERE tgname = 'idgen_migration'
		UNION ALL SELECT conname FROM pg_constraint WHERE contype = 'f' AND NOT convalidated AND conparentid = 0
		UNION ALL SELECT stage FROM public.idgen_migrations});
}

# Takes one route beside traffic, and checks the result.  Returns false if idgen refused.
sub take_route
{
	my ($self, $route) = @_;
	my %methods = (online => \&widen_online, plan => \&widen_by_plan, partition => \&partition);

	$self->{current_route} = $route;
	$self->start_traffic($route);
	my $was_accepted = $methods{$route}->($self);

	$self->remove_obstacle;
	my $error = $was_accepted && $self->finish_call;

	croak "the call failed: $error" if $error;
	$self->stop_traffic;
	return 0 unless $was_accepted;

	$self->count("route: $route");
	$self->fault("wrong rows after $route", $self->session('admin')->sql(join ';', $self->{workload}->all_differences('true')));

	# Only a policy decides which rows of a table a role sees.
	my @changes = $self->{twin}->behavior_differences('subject');
	my $reads_table = qr/runs "TABLE (?:orders|lines|events)": got (?!error)/;

	$self->fault("changed policy after $route", grep { /$reads_table/ } @changes);
	$self->fault("changed behavior after $route", grep { !/$reads_table/ } @changes);
	$self->fault("changed definition after $route", $self->{twin}->definition_differences('subject', $route eq 'partition'));
	$self->fault("left after $route", $self->leftovers);
	return 1;
}

sub set_up
{
	my ($self) = @_;
	my $server = Idgen::Session->new($self->{node}, 'postgres', 'admin');

	$server->sql("DROP DATABASE IF EXISTS $_ WITH (FORCE)") for qw(twin subject);
	$server->sql('CREATE DATABASE twin OWNER owner TEMPLATE blank STRATEGY file_copy');
	Idgen::Session->new($self->{node}, 'twin', 'admin')->sql($self->{schema}->source);
	$server->sql('CREATE DATABASE subject OWNER owner TEMPLATE twin STRATEGY file_copy');
	$self->new_session('admin')->sql($self->{schema}->ledger_source . $self->{workload}->function_check);
	$self->{twin} = Idgen::MigrationCampaign::Twin->new($self->{node}, $self->{schema});

	my ($probes, $denied) = $self->{twin}->probe_counts;
	$self->count('probes', $probes);
	$self->count('probes that fail in the twin too', $denied);
	$self->count("schema: $_") for uniq $self->{schema}->traits;
	$self->count("left out: $_") for $self->{schema}->left_out;
	$self->count('caller: ' . ({ admin => 'superuser', deployer => 'member' }->{ $self->{caller} } // 'owner'));
	return;
}

# Returns the faults, each of which begins with its kind.
sub run
{
	my ($self) = @_;
	my $log_offset = $self->{node}->log_size;

	eval {
		$self->set_up;
		$log_offset = $self->{node}->log_size;
		$self->take_route($self->{route}) or $self->take_route('plan');
		$self->take_route('partition') if $self->{partition};
		1;
	} or $self->fault('stopped', $@);
	delete @$self{qw(call obstructor sessions)};
	$self->stop_traffic;

	my $log = slurp_file($self->{node}->logfile, $log_offset);
	my @warnings = $log =~ /WARNING: +(.*the copy of table .* differs.*(?:\n.*DETAIL: .*)?)/g;

	$self->{planted} ? $self->count('planted differences found', scalar @warnings) : $self->fault('difference that was not planted', @warnings);
	$self->count('excused: a call was under way when its function was replaced') for $log =~ /LOG: +(a call was under way)/g;
	$self->fault('new rights', $log =~ /LOG: +(the code of an owner ran as \w+)/g);
	return @{ $self->{faults} };
}

1;
