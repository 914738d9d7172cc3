# The embedded registry with streaming replication.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Test::More;

my $primary = Idgen::Node->create('primary', conf => q{idgen.lease_wait = '1h'});
$primary->sql('CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next(), n int)');
my $standby = $primary->copy('standby', has_streaming => 1);
$standby->start;

$primary->append_conf('postgresql.conf', q{synchronous_standby_names = '*'});
$primary->reload;
$primary->wait_until(q{sync_state = 'sync' FROM pg_stat_replication});
$primary->sql('INSERT INTO t (n) SELECT generate_series(1, 10000)');

like($standby->error_of('SELECT idgen_next()'), qr/ID001.*standby.*HINT:  Promote it/s, 'a standby refuses');
is($standby->status('state'), 'standby', 'and its status says why');

$standby->stop;
my $load = Idgen::Load->start($primary);
my $renewals = $primary->status('renewals');
$primary->wait_for_status("renewals > $renewals");
$load->stop;
is_deeply([ $load->errors ], [], 'IDs flow while the synchronous standby is down');

my $offset = $primary->log_size;
my $worker = $primary->status('worker_id');
$primary->stop('fast');
ok($primary->log_contains(qr/released worker ID/, $offset), 'and a fast shutdown completes, releasing the lease');

$standby->start;
$standby->promote;
is($standby->sql('SELECT idgen_next() > max(id), count(*) FROM t'), 't|10000',
	'once promoted, its IDs are above every replicated row');
isnt($standby->status('worker_id'), $worker, 'on a worker ID of its own');

done_testing();
