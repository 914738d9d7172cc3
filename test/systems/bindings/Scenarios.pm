# What all three libraries must do.  Each language has a driver, which takes the
# name of a scenario below and prints an error as "KIND: MESSAGE".
package Scenarios;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Clock;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates wait_for);
use POSIX qw(strftime);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_registry leases held_leases idgen_version check_example check_driver check_exit);

my $registry;

# Sets REGISTRIES, and UNREACHABLE to a list whose server is down.  It uses TLS,
# which a release at exit needs to find still working.
sub start_registry
{
	my $directory = PostgreSQL::Test::Utils::tempdir();

	system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost),
		'-keyout', "$directory/key", '-out', "$directory/cert");
	$registry = Idgen::Registry->create('registry', q{'{1,2}'},
		conf => "listen_addresses = '127.0.0.1'\nssl = on\nssl_cert_file = '$directory/cert'\nssl_key_file = '$directory/key'");

	# A released worker ID can be claimed again, so its row does not show how often.
	$registry->operate(
		q{CREATE TABLE claims (worker_id int);
		  CREATE FUNCTION record_claim() RETURNS trigger LANGUAGE plpgsql
		  AS 'BEGIN INSERT INTO public.claims VALUES (NEW.worker_id); RETURN NULL; END';
		  CREATE TRIGGER record_claim AFTER UPDATE OF pid ON idgen_registry.workers
		  FOR EACH ROW EXECUTE FUNCTION record_claim()});
	@ENV{qw(REGISTRIES UNREACHABLE)} = ($registry->conninfo . ' host=127.0.0.1 sslmode=require', "host=$directory");
	return;
}

# How many leases were claimed since the last call, and how many of their worker IDs are still held.
sub leases
{
	return $registry->operate(
		q{WITH claimed AS (DELETE FROM claims RETURNING worker_id)
		  SELECT count(*) || ' claimed, ' || count(*) FILTER (WHERE worker_id IN (SELECT worker_id FROM idgen_registry.leases))
		         || ' held'
		  FROM claimed});
}

sub held_leases
{
	return $registry->operate('SELECT count(*) FROM idgen_registry.leases');
}

sub idgen_version
{
	return (slurp_file('build/idgen.pc') =~ /^Version: (.*)$/m)[0];
}

sub check_example
{
	my ($output) = @_;
	my ($id, $time) = $output =~ /(\d{18,19}) \w{13} (\S+)$/m;

	ok($id, 'the library installs, and its example runs') or BAIL_OUT($output);
	my $ms = ($id >> 22) + slurp_file('build/epoch_ms');
	my ($seconds, $fraction) = $time =~ /^([^.Z+]+)([.]\d+)?(?:Z|[+]00:00)$/;
	is($seconds . sprintf('.%03.0f', 1000 * ($fraction // 0)),
		strftime('%FT%T', gmtime $ms / 1000) . sprintf('.%03d', $ms % 1000),
		'it shows the time of its ID, in UTC');
	is(leases(), '1 claimed, 0 held', 'and releases its lease');
	return;
}

# The driver prints the result of each vector on its input.
sub check_forms
{
	my ($project, $driver) = @_;
	my (undef, @vectors) = split /\n/, slurp_file('test/support/data/forms.tsv');

	push @vectors, "from_text\t01221H8Q1MMZR\0\t\terror", "from_text\t\f01221H8Q1MMZR\x0b\t\t38352658567418872";
	$project->add('vectors', join '', map { "$_\n" } @vectors);
	is_deeply(
		[ map { s/^argument: .+/error/r } split /\n/, $project->run("$driver forms <vectors") ],
		[ map { (split /\t/)[3] } @vectors ],
		'the public forms agree with all ' . @vectors . ' vectors');
	return;
}

# Four threads share a generator.  Each prints a line of 5,000 single IDs and a batch of 5,000.
sub check_threads
{
	my ($project, $driver) = @_;
	my @threads = map { [split] } split /\n/, $project->run("$driver threads");

	is_deeply([ map { ascending(@$_) && scalar @$_ } @threads ], [ (10_000) x 4 ], "each thread's IDs ascend");
	is(duplicates(map { @$_ } @threads), 0, 'and none repeats');
	is(leases(), '1 claimed, 0 held', 'they shared one lease');
	return;
}

sub check_errors
{
	my ($project, $driver) = @_;
	my @lines = split /\n/, $project->run("$driver errors");
	my @expected = (
		qr/^argument: the registry list is empty/,
		qr/^argument: .*(?:NUL|null) character/,
		qr/^argument: sequence_bits must be from 8 to 16, not 7$/,
		qr/^argument: max_clock_wait_ms must be .*, not -1$/,
		qr/^argument: max_clock_lead_ms must be .*, not -2$/,
		qr/^argument: lease_wait_ms must be .*, not -3$/,
		qr/^no_lease: no worker ID is leased: /,
		qr/^no_lease: .*sequence.bits/,
		qr/^argument: count must be from 0 to 1000000, not -1$/,
		qr/^argument: count must be from 0 to 1000000, not 1000001$/,
		qr/^0$/,
		qr/^1000000$/,
		qr/^closed: the generator is closed$/,
		qr/^closed: the generator is closed$/);

	like(shift @lines, $_, "bad and extreme input: $_") for @expected;
	is(leases(), '1 claimed, 0 held', 'a second close is harmless');
	return;
}

# Four threads make IDs until their generator is closed, and four wait for a
# lease that would never come.  Two threads close each generator.
sub check_close_in_use
{
	my ($project, $driver) = @_;

	is($project->run("$driver close"), "closed: the generator is closed\n" x 8, 'closing ends the calls of other threads');
	is(leases(), '1 claimed, 0 held', 'and releases the lease');
	return;
}

# The driver prints an ID, drops its generator, and collects garbage for ever.
sub check_collection
{
	my ($project, $driver) = @_;
	my $process = $project->start("$driver forget");

	wait_for('an ID', sub { $process->output =~ /^\d+$/m });
	wait_for('the release', sub { !held_leases() });
	is(leases(), '1 claimed, 0 held', 'a forgotten generator is closed');
	is($process->finish('KILL'), 9, 'while its process runs on');
	return;
}

# The driver prints an ID or an error every 10 ms.
sub check_clock
{
	my ($project, $driver) = @_;
	my $clock = Idgen::Clock->new;
	my $process = $project->start("$driver watch", $clock->environment);

	for my $step (
		[ 0, qr/\d+/ ],
		[ -600, qr/clock_behind: system clock is \S+ s behind the last ID; .*/ ],
		[ '2100-01-01 00:00:00', qr/time_range: system clock is outside the range of an ID/ ],
		[ 0, qr/\d+/ ])
	{
		my ($time, $line) = @$step;

		$clock->set($time);
		ok(wait_for($line, sub { $process->output =~ /^$line\n\z/m }), "with the clock at $time: $line");
	}
	$process->finish('KILL');
	ok(ascending($process->output =~ /^(\d+)\n/gm), 'the IDs ascend throughout');
	return;
}

# The driver leaves a generator open, with a daemon thread using it.  An exit hook prints one more ID.
sub check_exit
{
	my ($project, $driver) = @_;

	like($project->run("$driver exit"), qr/\A\d+\n\z/, 'an exit hook can still make an ID');
	is(leases(), '1 claimed, 0 held', 'and the lease is released after it');
	return;
}

# Run this last: it leaves a lease behind.
sub check_driver
{
	my @driver = @_;

	check_forms(@driver);
	check_threads(@driver);
	check_errors(@driver);
	check_close_in_use(@driver);
	check_collection(@driver);
	check_clock(@driver);
	return;
}

1;
