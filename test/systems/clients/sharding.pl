# The comparison of "id % n" with a hash gives the table that the page shows.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(doc_blocks);
use Test::More;

my ($query) = grep { /by_modulo/ } doc_blocks('docs/clients.md', 'sql');
my ($table) = grep { /by_modulo/ } doc_blocks('docs/clients.md', 'text');
my $node = Idgen::Node->create('sharding');

is_deeply([ $node->sql($query) =~ /\d+/g ], [ $table =~ /\d+/g ], 'the shards are as shown');

done_testing();
