# Finding one example in the manual.
package Idgen::Example;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter qw(import);
use Idgen::Util qw(doc_blocks);

our @EXPORT_OK = qw(example);

# The only fenced block of this language in docs/PAGE.md that matches.
sub example
{
	my ($page, $language, $pattern) = @_;
	my @blocks = grep { /$pattern/ } doc_blocks("docs/$page.md", $language);

	croak "docs/$page.md has " . @blocks . " $language blocks that match $pattern" unless @blocks == 1;
	return $blocks[0];
}

1;
