# A Patroni cluster that prefers a registry of its own, and lists another outside.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/patroni';

use Drill;
use Idgen::Registry;
use Patroni;
use Test::More;

my $cluster = Patroni->create;
my $outside = Idgen::Registry->create('outside', q{'{2}'});
$cluster->use_registries($cluster->host_registry, $outside->conninfo);

my $drill = Drill->start($cluster);
$drill->run;
is($drill->finish, 0, 'no insert is refused');
is(scalar(grep { $_->count_in_log(qr/in its own cluster/) } $cluster->members), 0, 'no node warns of this set-up');
$cluster->stop;

done_testing();
