# Renewals must not keep a registry from a smart shutdown.  This takes a minute,
# so it starts early.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Registry;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node', registries => [$registry]);
my $before = $node->next_id;

local $ENV{PGCTLTIMEOUT} = 60 + $PostgreSQL::Test::Utils::timeout_default;
ok($registry->stop('smart', fail_ok => 1), 'the registry shuts down');
cmp_ok($node->next_id, '>', $before, 'IDs go on');
is($node->status(q{lease_remaining > '20 s'}), 't', 'under a lease that has grown with its age');

done_testing();
