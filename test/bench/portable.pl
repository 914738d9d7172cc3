# The portable edition against the usual unsafe PL/pgSQL Snowflake, and bigserial.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading interleave median paired_ratio target);
use Idgen::Portable;
use Idgen::Process;
use Idgen::Traffic;
use List::Util qw(max);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(time usleep);

my $node = Idgen::Portable->create('portable',
	conf => join "\n", 'fsync = on', 'jit = off', 'autovacuum = off', 'shared_buffers = 256MB', 'wal_level = replica', 'wal_log_hints = off',
	'max_connections = 1010');

# The rival and the stopwatch of the other benchmarks, without their probes in C.
$node->sql(slurp_file('test/bench/setup.sql') =~ s/^.*:'probes'.*$//gmr);
$node->sql(
	'CREATE TABLE by_idgen (id bigint PRIMARY KEY DEFAULT idgen_next()); CREATE TABLE by_serial (id bigserial PRIMARY KEY);
	 CREATE TABLE by_snowflake (id bigint PRIMARY KEY DEFAULT plpgsql_snowflake())');
my $session = $node->background_psql('postgres', timeout => 3600);

sub ns_per_id
{
	my ($function) = @_;
	my $rows = 100_000;

	return sub {
		1e9 / $rows * $session->query_safe("SELECT seconds_of('SELECT count($function()) FROM (SELECT generate_series(1, $rows)) s')");
	};
}

# The rate leaves out connecting, but not each session's first call, which compiles the function.
sub inserts_per_second
{
	my ($table, $clients, $transactions) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';

	append_to_file($file, "INSERT INTO $table DEFAULT VALUES");
	return sub {
		$node->wait_until('count(*) < 10 FROM pg_stat_activity');
		my ($report) = run_command([ qw(prlimit --nofile=2048 pgbench -n -c), $clients, '-t', $transactions, '-f', $file, $node->connstr('postgres') ]);
		return ($report =~ /^tps = ([\d.]+)/m)[0] // die 'pgbench failed';
	};
}

sub compare
{
	my ($name, $rounds, $target, @load) = @_;
	my $rates = interleave($rounds, map { $_ => inserts_per_second($_, @load) } qw(by_idgen by_serial by_snowflake));

	figure("$name: inserts", median(@{ $rates->{by_idgen} }), '/s');
	target("$name: against bigserial", paired_ratio($rates, qw(by_idgen by_serial)), 'x', ">= $target");
	return figure("$name: the Snowflake", paired_ratio($rates, qw(by_snowflake by_serial)), 'x');
}

# The longest time from drawing an ID to reading its row, in 5 s of polls that are 20 ms apart
sub reader_lag
{
	my ($statements) = @_;
	my $end = time + 5;
	my $position = $node->next_id;
	my @lags;

	while (time < $end)
	{
		my ($last, $lag) = split /[|]/, $session->query_safe(sprintf $statements,
			"SELECT max(id), extract(epoch FROM clock_timestamp() - idgen_timestamp(min(id))) FROM idgen_poll(NULL::outbox, $position)");

		push @lags, $lag and $position = $last if $last;
		usleep(20_000);
	}
	return max(@lags) // die 'the reader got no row';
}

heading('The portable edition, a reader beside 40 writers that draw an ID and work for 300 ms');
$node->sql('CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next())');
my @traffic = (
	Idgen::Traffic->start($node, ['INSERT INTO by_idgen DEFAULT VALUES'], clients => 2, rate => 500),
	Idgen::Traffic->start(
		$node, ["BEGIN;\nSELECT idgen_next() AS id \\gset\n\\sleep 300 ms\nINSERT INTO outbox VALUES (:id);\nCOMMIT;"],
		clients => 40,
		rate => 120));
target('From the draw to the reader, at most', reader_lag('%s'), 's', '<= 1');
target('The same, read-only behind DISCARD ALL', reader_lag('DISCARD ALL; BEGIN READ ONLY; %s; COMMIT'), 's', '<= 1');
$_->stop for @traffic;

heading('The portable edition, in bulk');
my $bulk = interleave(31, map { $_ => ns_per_id($_) } qw(idgen_next plpgsql_snowflake));
figure("Bulk $_", median(@{ $bulk->{$_} }), 'ns/ID') for sort keys %$bulk;
target('Cost against the unsafe PL/pgSQL Snowflake', paired_ratio($bulk, qw(idgen_next plpgsql_snowflake)), 'x', '<= 2');

heading('The portable edition, single-row inserts');
compare('1 client', 9, 0.9, 1, 3000);
compare('8 clients', 9, 0.9, 8, 1000);
compare('100 clients', 9, 0.8, 100, 500);
compare('1,000 new connections', 9, 0.7, 1000, 10);

my @hogs = map { Idgen::Process->start([ 'sh', '-c', 'while :; do :; done' ]) } 1 .. 2;
compare('1,000 new connections, busy cores', 1, 0.6, 1000, 10);
$_->finish('KILL') for @hogs;
$session->quit;
