# Wrong clocks on either side of a shared registry.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Registry;
use Idgen::Util qw(ascending duplicates);
use Test::More;

my $year = 365 * 86_400;
my $home = Idgen::Registry->create('home', q{'{1}', lease => '6 s'}, fake_clock => 1);
my $away = Idgen::Registry->create('away', q{'{2}', lease => '6 s'});
my $node = Idgen::Node->create('node', registries => [ $home, $away ], fake_clock => 1);

subtest "the generator's clock jumps a year ahead" => sub {
	$node->wait_for_status(q{state = 'ready'});
	my $before = $node->next_id;

	$node->set_clock("+$year");
	$node->wait_for_status(q{last_error LIKE '%ahead of%ahead of%'});
	like($node->error_of('SET idgen.lease_wait = 0; SELECT idgen_next()'),
		qr/ID001.*clock is 3153\d{4}[.]\d+ s ahead.*HINT:  Synchronize/s, 'no ID carries that year');
	is($node->status(q{clock_skew > '364 days'}), 't', 'the status shows the skew');

	$node->set_clock('+0');
	my $after = $node->next_id;
	ok($after > $before && $after < $before + (3_600_000 << 22), 'it resumes unaided');
};

subtest "the generator's clock steps back by a second, and it crashes" => sub {
	my $load = Idgen::Load->start($node);

	$node->set_clock('-1');
	$load->wait_for_ids;
	$load->stop;
	is_deeply([ $load->errors ], [], 'no failed call');

	$node->crash;
	$node->set_clock('-4');
	$node->start;
	ok(ascending($load->ids, $node->next_id), 'IDs stay in order');
};

subtest "the generator's clock jumps ahead within its lease" => sub {
	$node->append_conf('postgresql.conf', 'idgen.max_clock_lead = 0');
	$node->set_clock('+0');
	$node->restart;
	$node->set_clock('+3');
	my @ids = $node->ids(100);
	$node->set_clock('-3');
	like($node->error_of('SELECT idgen_next()'), qr/ID002/, 'corrected, it is behind');
	is($node->sql('SELECT idgen_accept_clock()'), 't', 'and can be accepted');
	is(duplicates(@ids, $node->ids(100)), 0, 'no duplicate');
	$node->set_clock('+0');
};

for my $jump ("+$year", "-$year")
{
	subtest "the registry's clock jumps by $jump s" => sub {
		$node->restart;
		$node->wait_for_status('datacenter = 1');
		my $load = Idgen::Load->start($node);

		$home->set_clock($jump);
		my $newcomer = Idgen::Node->create("newcomer$jump", registries => [ $home, $away ]);
		my @others = $newcomer->ids(5000);
		is($newcomer->status('datacenter'), 2, 'it gives no lease');
		$newcomer->stop;

		$node->wait_for_status('datacenter = 2');
		$load->wait_for_ids;
		$load->stop;
		$home->set_clock('+0');
		is_deeply([ $load->errors ], [], 'its holder goes on, on its lease and then elsewhere');
		ok(ascending($load->ids), 'in order');
		is(duplicates($load->ids, @others), 0, 'no duplicate');
	};
}

done_testing();
