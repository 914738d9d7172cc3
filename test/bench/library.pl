# libidgen against a bare clock read, and against the cap of the layout.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading median target);
use Idgen::Registry;
use PostgreSQL::Test::Utils;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $wide = $registry->add_registry('wide', q{'{2}', sequence_bits => 16});

sub measure
{
	my @arguments = @_;
	my ($output, $errors) = run_command([ 'build/bench/library', @arguments ]);

	die "the benchmark failed: $errors" if $errors || !$output;
	return $output;
}

heading('libidgen');
my @rounds = map { [split] } split /\n/, measure($wide, 16, 0);
figure('A call, below the cap', median(map { $_->[0] } @rounds), 'ns');
figure('A bare clock read', median(map { $_->[1] } @rounds), 'ns');
target('Call / clock read', median(map { $_->[0] / $_->[1] } @rounds), 'x', '<= 1.5');

for my $threads (1 .. 2)
{
	my $rate = median(map { measure($registry->conninfo, 12, $threads) } 1 .. 3);
	target("Sustained, $threads thread(s), of 4,096,000 IDs/s", 100 * $rate / 4_096_000, '%', '>= 98');
}
