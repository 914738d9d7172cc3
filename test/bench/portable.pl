# The portable edition against the usual unsafe PL/pgSQL Snowflake, and bigserial.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading interleave median paired_ratio target);
use Idgen::Portable;
use Idgen::Process;
use PostgreSQL::Test::Utils;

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

heading('The portable edition, in bulk');
my $bulk = interleave(31, map { $_ => ns_per_id($_) } qw(idgen_next plpgsql_snowflake));
figure("Bulk $_", median(@{ $bulk->{$_} }), 'ns/ID') for sort keys %$bulk;
target('Cost against the unsafe PL/pgSQL Snowflake', paired_ratio($bulk, qw(idgen_next plpgsql_snowflake)), 'x', '<= 2');

heading('The portable edition, single-row inserts');
compare('1 client', 9, 0.9, 1, 3000);
compare('8 clients', 9, 0.9, 8, 1000);
compare('100 clients', 3, 0.8, 100, 500);
compare('1,000 new connections', 3, 0.6, 1000, 10);

my @hogs = map { Idgen::Process->start([ 'sh', '-c', 'while :; do :; done' ]) } 1 .. 2;
compare('1,000 new connections, busy cores', 1, 0.6, 1000, 10);
$_->finish('KILL') for @hogs;
$session->quit;
