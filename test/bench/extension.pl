# idgen_next() against its rivals, on one server.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node combined_rate figure heading interleave median paired paired_ratio target);
use PostgreSQL::Test::Utils;

my $wide = bench_node('wide', conf => 'idgen.sequence_bits = 16');
my $session = $wide->background_psql('postgres', timeout => 3600);

sub seconds_of
{
	my ($statement) = @_;
	return $session->query_safe("SELECT seconds_of(\$\$$statement\$\$)");
}

# Nanoseconds for each row, by rival and round.
sub race
{
	my ($rounds, $rows, %calls) = @_;
	my %measurements;

	for my $name (keys %calls)
	{
		$measurements{$name} =
		  sub { seconds_of("SELECT count($calls{$name}) FROM (SELECT generate_series(1, $rows)) s") * 1e9 / $rows };
	}
	return interleave($rounds, %measurements);
}

my %rivals = (
	'idgen_next' => 'idgen_next()',
	'nextval' => q{nextval('uncached')},
	'nextval, CACHE 1000' => q{nextval('cached')});
my %others = ('a clock read alone' => 'read_clock()', 'PL/pgSQL Snowflake' => 'plpgsql_snowflake()');
$others{uuidv7} = 'uuidv7()' if $wide->sql(q{SELECT to_regprocedure('uuidv7()')});

heading($wide->sql('SELECT version()') =~ s/ on .*//r . ': net cost over a function that does nothing');
my $net = race(121, 50_000, %rivals, %others, nothing => 'do_nothing()');
figure("Net cost of $_", paired($net, sub { $_[0] - $_[1] }, $_, 'nothing'), 'ns') for sort keys %rivals, keys %others;
target('idgen_next / nextval, net',
	paired($net, sub { ($_[0] - $_[2]) / ($_[1] - $_[2]) }, qw(idgen_next nextval nothing)), 'x', '<= 0.1');
target('idgen_next / a clock read alone, net',
	paired($net, sub { ($_[0] - $_[2]) / ($_[1] - $_[2]) }, 'idgen_next', 'a clock read alone', 'nothing'), 'x', '<= 1.3');

heading('Bulk, 16 sequence bits, one session');
my $bulk = race(9, 5_000_000, %rivals);
figure("Bulk $_", median(@{ $bulk->{$_} }), 'ns/ID') for sort keys %rivals;
target('Speed against nextval', paired_ratio($bulk, qw(nextval idgen_next)), 'x', '>= 3');
target('Speed against nextval, CACHE 1000',
	paired_ratio($bulk, 'nextval, CACHE 1000', 'idgen_next'), 'x', '>= 1.5');
for my $size (1000, 1_000_000)
{
	my $batches = 100_000_000 / $size;
	my $seconds = median(map { seconds_of("SELECT sum(cardinality(idgen_next_batch($size))) FROM generate_series(1, $batches)") } 1 .. 5);
	target("idgen_next_batch($size), of 65,536,000 IDs/s", 100 * 100_000_000 / $seconds / 65_536_000, '%', '>= 90');
}
$session->quit;
$wide->stop;

my $node = bench_node('node');
$session = $node->background_psql('postgres', timeout => 3600);

heading('Default layout');
target("Sustained, $_ session(s), of 4,096,000 IDs/s",
	median(map { 100 * combined_rate(12_000_000, @$_) / 4_096_000 } ([ ($node) x $_ ]) x 3), '%', '>= 98')
  for 1 .. 2;
my $renewals = $node->status('renewals');
target('Latency at 1,000,000 IDs/s, p99.9', $session->query_safe(q{SELECT latency_ns('idgen_next', 10000000, 0.999)}) / 1000, 'us', '<= 10');
figure('Renewals meanwhile', $node->status('renewals') - $renewals, '');

heading('Inserting under a primary key');
$node->sql('CREATE TABLE by_idgen (id bigint PRIMARY KEY DEFAULT idgen_next()); CREATE TABLE by_serial (id bigserial PRIMARY KEY)');

sub insert
{
	my ($table, $rows) = @_;

	return sub {
		$session->query_safe('TRUNCATE by_idgen, by_serial; CHECKPOINT');
		return seconds_of("INSERT INTO $table SELECT FROM (SELECT generate_series(1, $rows)) s");
	};
}

sub private_memory_kb
{
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	return (slurp_file("/proc/$pid/status") =~ /^RssAnon:\s+(\d+)/m)[0];
}

my @memory_kb;
for my $rows (1_000_000, 10_000_000)
{
	my $times = interleave($rows > 1_000_000 ? 3 : 7, map { $_ => insert($_, $rows) } qw(by_idgen by_serial));

	target("Time for $rows rows against bigserial", paired_ratio($times, qw(by_idgen by_serial)), 'x', '<= 1');
	push @memory_kb, private_memory_kb();
}
target('Growth of the session from the first size to the second', $memory_kb[1] - $memory_kb[0], 'kB', '<= 100');
my $plan = $node->sql('EXPLAIN (ANALYZE, WAL, FORMAT JSON) SELECT count(idgen_next()) FROM generate_series(1, 1000000)');
target('WAL for a million IDs', $plan =~ /"WAL Bytes": (\d+)/, 'bytes', '<= 0');
$session->quit;
