# The random comparisons of 170_pruning_differential.pl, on short IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;

$ENV{IDGEN_KIND} = 'idgen53';
require './test/t/170_pruning_differential.pl';    ## no critic (RequireBarewordIncludes)
