# A Patroni cluster whose only registry is in that same cluster.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/patroni';

use Drill;
use Patroni;
use Test::More;

my $cluster = Patroni->create;
$cluster->use_registries($cluster->host_registry);
is(scalar(grep { $_->count_in_log(qr/WARNING: +idgen: every registry of this server is in its own cluster/) } $cluster->members),
	3, 'every node warns of this set-up');

my $drill = Drill->start($cluster);
$drill->run;
$drill->finish;

my $refusal = qr/DETAIL: .* in quarantine for another [\d.]+ s.*\n.*HINT: .*second registry.*lift_quarantine/;
ok(scalar(grep { $_->count_in_log($refusal) } $cluster->members), 'a refusal gives the time left, and the ways out');
$cluster->stop;

done_testing();
