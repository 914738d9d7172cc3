# Measuring and reporting, for the benchmarks and the campaigns.
package Idgen::Bench;

use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Exporter qw(import);
use File::Basename;
use Idgen::Node;
use List::Util qw(max min);
use PostgreSQL::Test::Utils;
use Test::More ();

our @EXPORT_OK = qw(show heading figure target median interleave paired paired_ratio bench_node combined_rate);

# PostgreSQL::Test::Utils has sent STDOUT to a log.  Take the terminal from the
# test library, and send its notes to that log too.
my $terminal;

INIT
{
	$terminal = Test::More->builder->output;
	Test::More->builder->output(\*STDOUT);
}

sub show
{
	my ($format, @values) = @_;

	print {$terminal} sprintf "$format\n", @values;
	return;
}

sub heading
{
	my ($text) = @_;
	return show("\n%s", $text);
}

# Prints a figure, and keeps it in results/SCRIPT.tsv.
sub figure
{
	my ($measure, $value, $unit, $remark) = @_;
	my $text = sprintf abs $value >= 1000 || $value == int $value ? '%.0f' : '%.4g', $value;

	mkdir 'results';
	append_to_file('results/' . basename($0, '.pl') . '.tsv', "$measure\t$text\t$unit\n");
	return show('  %-58s %11s %-6s %s', $measure, $text, $unit, $remark // '');
}

# The same, beside its target, such as '<= 0.1'.  A miss is reported, not fatal.
sub target
{
	my ($measure, $value, $unit, $target) = @_;
	my ($relation, $limit) = split ' ', $target;
	my $met = $relation eq '<=' ? $value <= $limit : $value >= $limit;

	return figure($measure, $value, $unit, "target $target: " . ($met ? 'met' : 'MISSED'));
}

sub median
{
	my @values = @_;
	my @sorted = sort { $a <=> $b } @values;

	return $sorted[ $#sorted / 2 ];
}

# Runs each named measurement once a round, in an order that rotates, so that
# noise falls on all alike.  Returns each name's values, by round.
sub interleave
{
	my ($rounds, %measurements) = @_;
	my @names = sort keys %measurements;
	my %values;

	for (1 .. $rounds)
	{
		push @{ $values{$_} }, $measurements{$_}->() for @names;
		push @names, shift @names;
	}
	return \%values;
}

# The median over the rounds of a function of that round's values.
sub paired
{
	my ($values, $function, @names) = @_;
	my @results;

	for my $round (0 .. $#{ $values->{ $names[0] } })
	{
		push @results, $function->(map { $values->{$_}[$round] } @names);
	}
	return median(@results);
}

sub paired_ratio
{
	my ($values, $measured, $baseline) = @_;
	return paired($values, sub { $_[0] / $_[1] }, $measured, $baseline);
}

# A server with a production's durability, and the functions of setup.sql.
sub bench_node
{
	my ($name, %options) = @_;
	my $node = Idgen::Node->create($name, %options,
		conf => join "\n", 'fsync = on', 'jit = off', 'autovacuum = off', 'shared_buffers = 1GB', 'max_wal_size = 4GB',
		'wal_level = replica', 'wal_log_hints = off', $options{conf} // '');

	$node->sql(slurp_file('test/bench/setup.sql'), extra_params => [ '-v', 'probes=' . abs_path('build/bench/probes.so') ]);
	return $node;
}

# IDs a second, from a session on each of the nodes at once, by the IDs' own times.
sub combined_rate
{
	my ($ids, @nodes) = @_;
	my $share = $ids / @nodes;
	my @sessions = map { $_->background_psql('postgres') } @nodes;
	my $query = "SELECT min(id), max(id) FROM (SELECT idgen_next() AS id FROM (SELECT generate_series(1, $share)) s) s";

	$_->query_until(qr/sent/, "\\echo sent\n$query;\n") for @sessions;
	my @ms = map { int($_ / $nodes[0]->ids_per_ms) } map { $_->query_until(qr/[|]\d+\n/, '') =~ /(\d+)[|](\d+)/ } @sessions;
	$_->quit for @sessions;
	return 1000 * $ids / (max(@ms) - min(@ms) + 1);
}

1;
