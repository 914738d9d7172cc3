# Widening a serial key beside 200 transactions a second: by the locking plan, online, and by pg_rewrite if it is installed.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Bench qw(show heading figure target median interleave paired_ratio bench_node);
use Idgen::Traffic;
use List::Util qw(max sum);
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Time::HiRes qw(sleep);

my $has_peer = -e (run_command([qw(pg_config --sharedir)]))[0] . '/extension/pg_rewrite.control';
my $node = bench_node('migration',
	conf => "max_wal_size = 16GB\n" . ($has_peer ? "wal_level = logical\nshared_preload_libraries = 'idgen, pg_rewrite'" : ''));
my %ways = (
	plan => sub { split /\n/, $_[0]->sql(q{SELECT statement FROM idgen_migration_plan('orders', 'id')}) },
	idgen_migrate => sub { q{CALL idgen_migrate('orders', 'id')} },
	$has_peer ? (pg_rewrite => \&peer_statements) : ());
my (%longest, %failed, %memory, %seconds);

sub peer_statements
{
	my ($db) = @_;

	$db->as_superuser('CREATE EXTENSION pg_rewrite');
	$db->sql('CREATE TABLE wide (LIKE orders INCLUDING ALL); ALTER TABLE wide ALTER id TYPE bigint');
	return q{SELECT rewrite_table('orders', 'wide', 'narrow')};
}

# Returns the seconds that one way takes on a copy of the database.
sub migrate
{
	my ($template, $rows, $way) = @_;
	my $db = $template->copy;
	my @statements = $ways{$way}->($db);
	my $traffic = Idgen::Traffic->start(
		$node,
		[
			q{INSERT INTO orders (customer, note) VALUES (1, repeat('x', 60));},
			map { "\\set id random(1, $rows)\n$_ WHERE id = :id;" } 'UPDATE orders SET customer = customer + 1', 'SELECT * FROM orders'
		],
		rate => 200, database => $db->name);
	my $process = $db->start('SELECT pg_backend_pid()', '\timing on', @statements, '\echo done');

	while ($process->output !~ /^done$|ERROR/m)
	{
		my ($pid) = $process->output =~ /^(\d+)$/m;

		push @{ $memory{$rows}{$way} }, eval { slurp_file("/proc/$pid/status") =~ /^RssAnon:\s+(\d+)/m } if $pid;
		sleep 0.05;
	}
	$process->finish == 0 or die $process->output;
	$db->sql('SELECT pg_sleep(1)');    # for the transactions that are overdue
	$failed{$rows}{$way} += () = $traffic->stop;
	push @{ $longest{$rows}{$way} }, $traffic->longest;
	$node->sql('DROP DATABASE ' . $db->name . ' WITH (FORCE)');
	return sum($process->output =~ /^Time: ([\d.]+) ms/mg) / 1000;
}

$node->sql('CREATE ROLE owner LOGIN REPLICATION');
show('pg_rewrite is not installed, and so is left out.') if !$has_peer;
my @sizes = map { $_ * 1_000_000 } split ' ', $ENV{MIGRATION_MILLIONS};
for my $rows (@sizes)
{
	my $template = new_database(
		$node, qq{
		CREATE TABLE orders (id serial, customer int, note text);
		INSERT INTO orders (customer, note) SELECT n % 100000, repeat('x', 60) FROM generate_series(1, $rows) n;
		ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders (customer); VACUUM ANALYZE});
	my $runs = interleave(3, map { my $way = $_; ($way => sub { migrate($template, $rows, $way) }) } keys %ways);

	heading("$rows rows of 100 bytes with two indexes");
	for my $way (sort keys %ways)
	{
		figure("$way: time", median(@{ $runs->{$way} }), 's');
		figure("$way: longest transaction of each round", $_, 'ms') for @{ $longest{$rows}{$way} };
	}
	$seconds{$rows} = median(@{ $runs->{idgen_migrate} });
	target('failed transactions', $failed{$rows}{idgen_migrate}, '', '<= 0');
	target('longest transaction', max(@{ $longest{$rows}{idgen_migrate} }), 'ms', '<= 250');
	target('time against the plan', paired_ratio($runs, 'idgen_migrate', 'plan'), 'x', '<= 2.5');
	figure('time of pg_rewrite against the plan', paired_ratio($runs, 'pg_rewrite', 'plan'), 'x') if $has_peer;
	figure('peak private memory', max(@{ $memory{$rows}{idgen_migrate} }) / 1024, 'MB');
}
figure('time for each row, largest table against smallest', $seconds{ $sizes[-1] } / $sizes[-1] / ($seconds{ $sizes[0] } / $sizes[0]), 'x');
