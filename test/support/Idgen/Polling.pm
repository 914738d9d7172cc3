# A server of each edition, for the tests of polling.
package Idgen::Polling;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Node;
use Idgen::Portable;
use Test::More ();

our @EXPORT_OK = qw(in_each_edition);

# Runs the tests on a new server whose name is its edition.  The options are those
# of Idgen::Node.
sub in_each_edition
{
	my ($tests, %options) = @_;
	my %classes = (c => 'Idgen::Node', portable => 'Idgen::Portable');

	$options{conf} = "max_prepared_transactions = 20\n" . ($options{conf} // '');
	for my $edition (sort keys %classes)
	{
		my $node = $classes{$edition}->create($edition, %options);

		Test::More::subtest("$edition edition", $tests, $node);
		$node->stop;
	}
	return;
}

1;
