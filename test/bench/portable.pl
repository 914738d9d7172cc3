# The portable edition against the usual unsafe PL/pgSQL Snowflake, and bigserial.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading interleave median paired_ratio target);
use Idgen::Portable;
use PostgreSQL::Test::Utils;

my $node = Idgen::Portable->create('portable',
	conf => join "\n", 'fsync = on', 'jit = off', 'autovacuum = off', 'shared_buffers = 256MB', 'wal_level = replica', 'wal_log_hints = off');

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

# Each client runs long enough for its first call, which compiles the function, not to count.
sub inserts_per_second
{
	my ($table, $clients) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/insert.sql';

	append_to_file($file, "INSERT INTO $table DEFAULT VALUES");
	return sub {
		my ($report) = run_command([ qw(pgbench -n -c), $clients, '-t', 1000, '-f', $file, $node->connstr('postgres') ]);
		return ($report =~ /^tps = ([\d.]+)/m)[0] // die 'pgbench failed';
	};
}

heading('The portable edition, in bulk');
my $bulk = interleave(31, map { $_ => ns_per_id($_) } qw(idgen_next plpgsql_snowflake));
figure("Bulk $_", median(@{ $bulk->{$_} }), 'ns/ID') for sort keys %$bulk;
target('Cost against the unsafe PL/pgSQL Snowflake', paired_ratio($bulk, qw(idgen_next plpgsql_snowflake)), 'x', '<= 2');

# Without durable commits, the generator is a larger part of each transaction.
for my $synchronous_commit (qw(on off))
{
	local $ENV{PGOPTIONS} = "-c synchronous_commit=$synchronous_commit";

	heading("The portable edition, single-row inserts, synchronous_commit = $synchronous_commit");
	for my $clients (1, 8)
	{
		my $rates = interleave(15, map { $_ => inserts_per_second($_, $clients) } qw(by_idgen by_serial by_snowflake));
		my @ratio = ("Speed against bigserial, $clients client(s), commit $synchronous_commit", paired_ratio($rates, qw(by_idgen by_serial)), 'x');

		figure("Inserts with idgen_next, $clients client(s), commit $synchronous_commit", median(@{ $rates->{by_idgen} }), '/s');
		$synchronous_commit eq 'on' ? target(@ratio, '>= 0.9') : figure(@ratio);
		figure("The same for the Snowflake, $clients client(s), commit $synchronous_commit", paired_ratio($rates, qw(by_snowflake by_serial)), 'x');
	}
}
$session->quit;
