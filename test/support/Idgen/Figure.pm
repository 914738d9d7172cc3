# Figures that a TAP test measures but does not judge.
package Idgen::Figure;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Basename;
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More ();

our @EXPORT_OK = qw(record_figure);

# Prints a figure, and keeps that of test/SUITE/SCRIPT.pl in results/SUITE_SCRIPT.tsv.
sub record_figure
{
	my ($measure, $value, $unit) = @_;

	mkdir 'results';
	append_to_file(sprintf('results/%s_%s.tsv', basename(dirname($0)), basename($0, '.pl')), "$measure\t$value\t$unit\n");
	Test::More::diag(sprintf '%s: %-72s %9s %s', basename($0, '.pl'), $measure, $value, $unit);
	return;
}

1;
