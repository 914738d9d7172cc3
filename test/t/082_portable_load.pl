# The portable generator under many sessions, cancels, clock steps, and a tool that sets its logged sequence.
# "make portable-campaign" runs it at full size, and IDGEN_KIND=idgen53 with short IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Process;
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $wanted_ids = $ENV{PORTABLE_IDS} // 1_000_000;
my $session_count = 32;
my $node = Idgen::Portable->create('node', fake_clock => 1, conf => 'log_min_messages = fatal');
my $bytes_per_id = 1 + length $node->next_id;
my $directory = PostgreSQL::Test::Utils::tempdir();
my (@files, @sessions);

# With 16 sequence bits, a millisecond is left when it gets old.  With fewer, it fills up first.
my @sequence_bits = (16, $ENV{PORTABLE_IDS} || $node->kind eq 'idgen53' ? 12 : 8);

# COPY sends each ID at once, so those of a statement that fails count as well.
sub start_session
{
	my ($file) = @_;
	my $statement = 'COPY (SELECT idgen_next() FROM generate_series(1, 2000)) TO STDOUT;';

	return Idgen::Process->start(
		[ 'sh', '-c', 'yes "$0" | psql -Xq -v VERBOSITY=sqlstate "$1"', $statement, $node->connstr('postgres') . ' application_name=load' ],
		output => $file);
}

my $operator = $node->background_psql('postgres', timeout => 86_400);
my $offset = 0;
my $faults = 0;

sub step_clock
{
	my ($seconds) = @_;
	return $node->set_clock($offset += $seconds);
}

my @faults = (
	sub {
		$operator->query_safe(
			q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'load' AND random() < 0.25});
	},
	sub { step_clock(-rand 0.01) },
	sub { step_clock(-rand 2) },
	sub { step_clock(-6) },
	sub { step_clock(7 + rand 2) },
	sub { $operator->query_safe(q{SELECT setval('idgen_internal.high_water_mark', 1)}) });

sub errors { return join '', map { $_->output } @sessions; }
sub ids_in { my (@some) = @_; return sum(map { -s || 0 } @some) / $bytes_per_id - @some; }

# The pause only sets the rate of the faults.
srand 1;
for my $bits (@sequence_bits)
{
	my @new_files = map { "$directory/$bits-$_" } 1 .. $session_count;
	my $min_faults = $faults + 2 * @faults;

	$node->as_owner("SELECT idgen_portable.configure(sequence_bits => $bits)");
	my @new_sessions = map { start_session($_) } @new_files;
	until (ids_in(@new_files) >= $wanted_ids / @sequence_bits && $faults >= $min_faults)
	{
		$faults[ $faults++ % @faults ]->();
		usleep(100_000);
	}
	$_->finish('TERM') for @new_sessions;
	$node->wait_until(q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'load')});
	step_clock(20);
	push @files, @new_files;
	push @sessions, @new_sessions;
}
$operator->quit;

# A session that was stopped may have written part of a line.
truncate $_, (-s) - (-s) % $bytes_per_id for @files;
my ($ids, $repeats) = split ' ', (run_command([ 'build/count', 12, @files ]))[0];
my %errors;
$errors{$_}++ for errors() =~ /ERROR: +(\w+)/g;
diag "$ids IDs from $session_count sessions, $repeats repeated; $faults faults; failed statements: " . join ', ',
  map { "$errors{$_} with $_" } sort keys %errors
  if $ENV{PORTABLE_IDS};

cmp_ok($ids, '>=', $wanted_ids, 'the sessions drew as many IDs as were asked for');
is($repeats, 0, 'no ID is repeated');
is(scalar(grep { system('sort', '-Cu', $_) != 0 } @files), 0, "each session's IDs rise");
is_deeply([ sort keys %errors ], [qw(57014 ID002)], 'calls were cancelled and refused, and failed in no other way');

done_testing();
