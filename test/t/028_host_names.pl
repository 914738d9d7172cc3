# Host names that resolve slowly, never, or to a silent address first.
use strict;
use warnings FATAL => 'all';

use Cwd qw(abs_path);
use Idgen::Node;
use Idgen::Registry;
use IO::Socket::INET;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}', lease => '6 s'}, conf => q{listen_addresses = '127.0.0.1'});
my $port = $registry->port;
my $silent = IO::Socket::INET->new(LocalAddr => "127.0.0.2:$port", Listen => 50) or die "could not listen: $!";

local $ENV{LD_PRELOAD} = abs_path('build/fake_resolver.so');
my $node = Idgen::Node->create('node', registries => [ named('silent.test'), $registry ]);

sub named
{
	my ($host) = @_;
	return "host=$host port=$port dbname=registry user=generator";
}

$node->wait_for_status(q{last_error LIKE '%timed out looking up%' AND renewals >= 2});
is($node->status('claims'), 1, 'a lookup that hangs does not hold up renewals elsewhere');
is(scalar(() = glob '/proc/' . $node->keeper_pid . '/task/*'), 2, 'retries wait on the same lookup');
is($node->error_of('CREATE DATABASE doomed; DROP DATABASE doomed'), '', 'DROP DATABASE is prompt');
ok($node->restart, 'and so is a shutdown');

for my $host ('slow.test', 'two.test', 'silent.test,two.test')
{
	$node->write_registries(named($host));
	$node->reload;
	ok($node->wait_for_status("registry LIKE '$host:%'"), "leases through $host");
}

$node->write_registries(named('missing.test'));
$node->reload;
ok($node->wait_for_status(q{last_error LIKE '%missing.test%could not look up the host name%'}), 'an unknown name is reported');

done_testing();
