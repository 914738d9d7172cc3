#!/usr/bin/env perl
# Usage: chart.pl extension.tsv >chart.svg
#
# Draws the net cost of each generator from the benchmark's output.
use strict;
use warnings FATAL => 'all';

my @bars = sort { $a->[1] <=> $b->[1] } map { /^Net cost of (?!a clock)(.*)\t(.*)\tns$/ ? [ $1, $2 ] : () } <>;
die "the input has no net costs\n" unless @bars;

my ($margin, $width, $row) = (170, 400, 30);
my $height = 44 + $row * @bars;

print <<"SVG";
<svg xmlns="http://www.w3.org/2000/svg" width="660" height="$height" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="22" font-weight="bold">Net cost of one ID (lower is better)</text>
SVG
for my $i (0 .. $#bars)
{
	my ($name, $ns) = @{ $bars[$i] };
	my $top = 38 + $row * $i;
	my $length = $width * $ns / $bars[-1][1];

	printf qq{<text x="%d" y="%d" text-anchor="end">%s</text>\n}, $margin - 8, $top + 15, $name;
	printf qq{<rect x="%d" y="%d" width="%.1f" height="20" fill="%s"/>\n}, $margin, $top, $length,
	  $name eq 'idgen_next' ? '#1a7f37' : '#8c959f';
	printf qq{<text x="%.1f" y="%d">%.0f ns</text>\n}, $margin + $length + 6, $top + 15, $ns;
}
print "</svg>\n";
