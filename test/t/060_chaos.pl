# Six servers, the library, the service and three registries, and beside them a
# primary with an embedded registry, all under load, while a seeded schedule kills,
# freezes, clones, fails over, cuts off and mis-clocks them.  A lone server with no
# settings meets only faults that must cost it neither a call nor its order.  This is
# the short run; "make chaos" raises CHAOS_FAULTS and CHAOS_IDS.
#
# Each server also makes short IDs, in a second database.  Only one registry owns
# datacenter 0, so a server refuses them whenever its lease is from another.
use strict;
use warnings FATAL => 'all';

use File::Path qw(rmtree);
use Idgen::Clock;
use Idgen::Load;
use Idgen::Node;
use Idgen::Process;
use Idgen::Registry;
use Idgen::Util qw(ascending wait_for);
use List::Util qw(first sum);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $seed = $ENV{CHAOS_SEED} // 1;
my $wanted_faults = $ENV{CHAOS_FAULTS} // 40;
my $wanted_ids = $ENV{CHAOS_IDS} // 1_000_000;
my $batch = $wanted_ids > 10_000_000 ? 20_000 : 200;

# Few worker IDs, short leases and no grace, so that each changes hands often.
my $bits = 16;
my %datacenters = (1 => '[0]', 2 => '[2, 5]', 3 => '[3, 6]');
my @registries = map {
	{
		name => "registry$_",
		node => Idgen::Registry->create(
			"registry$_", "ARRAY$datacenters{$_}, sequence_bits => $bits, lease => '3 s', grace => '0'",
			fake_clock => 1)
	}
} 1 .. 3;
$_->{clock} = $_->{node}{clock} for @registries;

# The files of IDs that must all differ, by kind and by registry.  Both have a datacenter 0.
my (@links, %files);

# Each generator reaches each registry through a relay.  Stopping it cuts the link
# silently, and delivers late what was sent meanwhile.
sub registry_list
{
	my ($number) = @_;
	my @list;

	for my $registry (map { $registries[ ($number + $_) % 3 ]{node} } 0 .. 2)
	{
		my $directory = PostgreSQL::Test::Utils::tempdir_short();
		my $socket = '.s.PGSQL.' . $registry->port;
		my $relay = [ 'socat', "UNIX-LISTEN:$directory/$socket,fork", 'UNIX-CONNECT:' . $registry->host . "/$socket" ];

		push @links, { name => "link from $number to " . $registry->name, process => Idgen::Process->start($relay) };
		push @list, $registry->conninfo . " host=$directory";
	}
	return join ';', @list;
}

sub put_to_work
{
	my ($server, $node) = @_;
	my $group = $server->{list} ? 'shared' : 'embedded';

	$server->{node} = $node;
	$server->{clock} = $node->{clock};
	$server->{load} = Idgen::Load->launch($node,
		"SELECT array_agg(idgen_next()) FROM generate_series(1, 200) UNION ALL SELECT idgen_next_batch($batch)", 'build/runs');
	$server->{short_load} = Idgen::Load->launch($node,
		"SELECT array_agg(idgen_next()) FROM generate_series(1, 20) UNION ALL SELECT idgen_next_batch($batch / 10)", 'build/runs', 'short');
	push @{ $files{idgen}{$group} }, $server->{file} = $server->{load}->file;
	push @{ $files{idgen53}{$group} }, $server->{short_load}->file;
	return $server;
}

sub stop_loads
{
	my ($server) = @_;

	$server->{$_}->stop for qw(load short_load);
	return;
}

sub new_node
{
	my ($name, %options) = @_;
	my $node = Idgen::Node->create($name, fake_clock => 1, %options);

	$node->sql('CREATE DATABASE short');
	$node->safe_psql('short', 'CREATE EXTENSION idgen53');
	return $node;
}

my $quiet = "idgen.lease_wait = 0\nlog_min_error_statement = panic\nlog_error_verbosity = terse";

sub new_server
{
	my ($number) = @_;
	my $list = registry_list($number);
	my $node = new_node("server$number", registries => [$list], conf => "idgen.sequence_bits = $bits\n$quiet");

	return put_to_work({ name => "server$number", list => $list }, $node);
}

sub start_program
{
	my ($program) = @_;
	my %environment = $program->{clock}->environment;

	$environment{LD_PRELOAD} .= ' build/fake_madvise.so';
	$program->{process} = Idgen::Process->start($program->{command}, environment => \%environment, output => $program->{file});
	return $program;
}

sub new_program
{
	my ($name, @command) = @_;

	push @{ $files{idgen}{shared} }, my $file = PostgreSQL::Test::Utils::tempdir() . '/ids';
	return start_program({ name => $name, command => \@command, clock => Idgen::Clock->new, file => $file });
}

my @servers = map { new_server($_) } 1 .. 6;
my $embedded = put_to_work({ name => 'embedded' }, new_node('embedded', conf => "idgen.sequence_bits = 15\n$quiet"));
my $lone = { name => 'lone', node => new_node('lone'), offset => 0 };
$lone->{load} = Idgen::Load->start($lone->{node});
$lone->{short_load} = Idgen::Load->launch($lone->{node}, 'SELECT idgen_next()', undef, 'short');
$lone->{file} = $lone->{load}->file;
my $socket = PostgreSQL::Test::Utils::tempdir_short() . '/idgend.sock';
my @programs = (
	new_program('library', 'build/draw', registry_list(7), $bits),
	new_program('service', 'build/idgend', '--registry', registry_list(8), "--sequence-bits=$bits", "--listen=unix:$socket"));
my $client = Idgen::Process->start(
	[ 'sh', '-c', "while :; do curl -sfN --rate 200/s --unix-socket $socket 'http://localhost/ids?count=100&n=[1-500]'; done" ],
	output => $programs[1]{file});

# The schedule has its own numbers, since the test library draws from rand().
sub random_below
{
	my ($limit) = @_;

	$seed = ($seed * 1_103_515_245 + 12_345) % 2**31;
	return ($seed >> 8) % $limit;
}

sub pick
{
	my @choices = @_;
	return @choices ? $choices[ random_below(scalar @choices) ] : undef;
}

# A stopped copy of a running server takes the place of another.
my $clones = 0;

sub replace_with_clone
{
	my ($server) = @_;
	my $model = pick(grep { !$_->{heal} } @servers);
	my $clone = $model->{node}->copy('clone' . ++$clones);

	rmtree($model->{node}->backup_dir . "/clone$clones");
	$clone->write_registries($server->{list});
	$server->{node}->crash;
	stop_loads($server);
	rmtree($server->{node}->data_dir);
	put_to_work($server, $clone);
	return sub { $clone->start };
}

# The registry goes on from a backup, having lost all that was written since.
sub fail_over_registry
{
	my ($registry) = @_;
	my $node = $registry->{node};

	$node->backup('standby');
	return sub {
		$node->crash;
		rmtree($node->data_dir);
		rename $node->backup_dir . '/standby', $node->data_dir or die "could not move the backup: $!";
		$node->set_standby_mode;
		$node->start;
		$node->promote;
	};
}

# A standby misses a restart of its primary, and is promoted with a clock of its
# own.  The old primary lives on until the next promotion.
my $deposed;

sub promote_standby
{
	my ($server) = @_;
	my $standby = $server->{node}->copy('clone' . ++$clones);

	rmtree($server->{node}->backup_dir . "/clone$clones");
	$standby->set_standby_mode;
	$server->{node}->restart;
	return sub {
		retire_deposed();
		$deposed = {%$server};
		$standby->set_clock(pick(-4.5, -2, 0, 2));
		$standby->start;
		$standby->promote;
		put_to_work($server, $standby);
	};
}

sub retire_deposed
{
	return unless $deposed;
	$deposed->{node}->crash;
	stop_loads($deposed);
	return rmtree($deposed->{node}->data_dir);
}

sub pause_process
{
	my ($target) = @_;

	$target->{process}->signal('STOP');
	return sub { $target->{process}->signal('CONT') };
}

# Far times differ between the two sides, which would otherwise agree to use them.
# No registry keeps the embedded server from using one, so it gets none.
sub step_clock
{
	my ($target) = @_;
	my $far = $target == $embedded ? 3 : $target->{name} =~ /registry/ ? 86_400 : 3600;

	$target->{clock}->set(pick(-1, 1) * pick(0.005, 0.3, 2, 4.5, 4.5, 8, $far));
	return sub { $target->{clock}->set(0) };
}

# The clock stays back, and the next fault waits until the lead is worked off.
sub step_back
{
	my ($server, $crash) = @_;
	my $node = $server->{node};

	$node->crash if $crash;
	$node->set_clock($server->{offset} -= pick(0.2, 1, 4.5));
	$node->start if $crash;
	return sub { $node->wait_for_status(q{state = 'ready' AND clock_lead = '0'}) };
}

# Each fault has its possible targets, and a function that returns the cure.
my %faults = (
	'kill' => [ [ @servers, $embedded, @registries ], sub { my $node = $_[0]{node}; $node->crash; sub { $node->start } } ],
	'stop' => [ \@servers, sub { my $node = $_[0]{node}; $node->stop; sub { $node->start } } ],
	'freeze' => [ [ @servers, $embedded, @registries ], sub { my $node = $_[0]{node}; $node->freeze; sub { $node->thaw } } ],
	'freeze keeper' => [ \@servers, sub { my $pid = $_[0]{node}->keeper_pid; kill 'STOP', $pid; sub { kill 'CONT', $pid } } ],
	'clone' => [ \@servers, \&replace_with_clone ],
	'fail over' => [ \@registries, \&fail_over_registry ],
	'promote' => [ [$embedded], \&promote_standby ],
	'cut' => [ \@links, \&pause_process ],
	'mis-clock' => [ [ @servers, $embedded, @registries, @programs ], \&step_clock ],
	'step back' => [ [$lone], \&step_back ],
	'kill and step back' => [ [$lone], sub { step_back($_[0], 'crash') } ],
	'kill program' => [ \@programs, sub { my ($program) = @_; $program->{process}->finish('KILL'); sub { start_program($program) } } ],
	'freeze program' => [ \@programs, \&pause_process ]);
my @menu = ((sort keys %faults), ('cut', 'mis-clock') x 3);

my @everything = (@servers, $embedded, $lone, @registries, @programs, @links);
my %done;

sub heal
{
	my ($step) = @_;

	(delete $_->{heal})->() for grep { $_->{heal} && $_->{heal_at} <= $step } @everything;
	return;
}

# Returns the number of a kind's IDs, of duplicates, and of worker IDs that changed hands.
sub count_ids
{
	my ($kind) = @_;
	my @counts = map { [ split ' ', (run_command([ 'build/count', $bits, @$_ ]))[0] ] } values %{ $files{$kind} };

	return map { $counts[0][$_] + $counts[1][$_] } 0 .. 2;
}

# Counting is slow, so it is done only now and then.
sub is_enough
{
	my ($step) = @_;

	return sum(0, values %done) >= $wanted_faults && keys %done == keys %faults && $step % 10 == 0 && (count_ids('idgen'))[0] >= $wanted_ids;
}

for (my $step = 0; !is_enough($step); $step++)
{
	my $name = (first { !$done{$_} } @menu) // pick(@menu);
	my ($targets, $inflict) = @{ $faults{$name} };

	heal($step);
	my $target = pick(grep { !$_->{heal} } @$targets) or next;
	note "step $step: $name $target->{name}";
	$target->{heal} = $inflict->($target);
	$target->{heal_at} = $step + 1 + random_below(pick(3, 12));
	$done{$name}++;
	usleep(500_000);    # sets the pace; nothing is awaited
}
heal('inf');

for my $generator (@servers, $embedded, $lone, @programs)
{
	my $before = -s $generator->{file} || 0;

	# A clock that was an hour ahead made no ID then, so none needs accepting.
	ok(wait_for("IDs from $generator->{name}", sub { (-s $generator->{file} || 0) > $before + 2000 }),
		"$generator->{name} recovers after the faults");
}
stop_loads($_) for @servers, $embedded, $lone, $deposed;
$_->finish('KILL') for $client, map { $_->{process} } @programs;

my ($ids, $duplicates, $shared) = count_ids('idgen');
diag sprintf '%d IDs, %d duplicates, %d worker IDs changed hands, %d faults (%s)',
  $ids, $duplicates, $shared, sum(values %done), join ', ', map { "$_ $done{$_}" } sort keys %done;
cmp_ok($ids, '>=', $wanted_ids, 'the run drew as many IDs as were asked for');
cmp_ok($shared, '>', 0, 'worker IDs changed hands during the run');
is($duplicates, 0, 'no ID was repeated');
is_deeply([ grep { /ID00/ } map { $_->errors } @$lone{qw(load short_load)} ], [], 'the lone server refused no call');
ok(ascending($lone->{load}->ids), "the lone server's IDs always rose");
ok(ascending($lone->{short_load}->ids), "the lone server's short IDs always rose");

my ($short_ids, $short_duplicates) = count_ids('idgen53');
my @short_makers = grep { -s } @{ $files{idgen53}{shared} };
diag sprintf '%d short IDs, %d duplicates, from %d servers of the fleet', $short_ids, $short_duplicates, scalar @short_makers;
cmp_ok($short_ids, '>=', $wanted_ids / 100, 'the run drew enough short IDs');
cmp_ok(scalar @short_makers, '>', 1, 'several servers of the fleet made short IDs');
is($short_duplicates, 0, 'no short ID came twice');
is((run_command([ qw(grep -lE [0-9]{17}), map { @$_ } values %{ $files{idgen53} } ]))[0], '', 'no short ID has over 16 digits');

done_testing();
