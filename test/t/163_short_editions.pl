# The comparison of the editions in 083_editions.pl, on short IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;

$ENV{IDGEN_KIND} = 'idgen53';
require './test/t/083_editions.pl';    ## no critic (RequireBarewordIncludes)
