# The examples of docs/fleet.md, pasted as they stand.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils;
use Test::More;

my ($setup) = doc_blocks('docs/fleet.md', 'sh');
my ($setting) = doc_blocks('docs/fleet.md', 'ini');
my ($check, $replacement) = doc_blocks('docs/fleet.md', 'sql');
my @registries = map { Idgen::Node->prepare("registry$_", conf => q{shared_preload_libraries = ''}) } 1 .. 3;

for my $datacenter (1 .. 3)
{
	my $registry = $registries[ $datacenter - 1 ];

	$registry->start;
	$registry->sql('CREATE ROLE admin LOGIN CREATEDB CREATEROLE');
	local @ENV{qw(PGHOST PGPORT PGUSER DC PASSWORD)} = ($registry->host, $registry->port, 'admin', $datacenter, q{it's secret});
	command_ok([ 'sh', '-ec', $setup ], "datacenter $datacenter, with no superuser");
	$setting =~ s/host=registry$datacenter/host=$ENV{PGHOST} port=$ENV{PGPORT}/ or die 'the example has changed';
}

my $node = Idgen::Node->create('node', conf => $setting);
$node->next_id;
like($node->sql($check), qr/^ready[|]fleet[|][123][|]/, 'a server leases from them');

my $spare = $registries[0];
$spare->sql('CREATE DATABASE replacement');
$spare->safe_psql('replacement', slurp_file('build/idgen-registry.sql') . $replacement);
is($spare->safe_psql('replacement', q{SELECT quarantined_until > now() + '14 min' FROM idgen_registry.status}),
	't', 'a replacement waits out the old grants');

done_testing();
