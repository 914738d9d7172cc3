# Logical replication between servers that make IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Registry;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my @nodes = map { Idgen::Node->create($_, registries => [$registry]) } qw(east west);

sub subscribe
{
	my ($subscriber, $publisher, $name, $options) = @_;

	$subscriber->sql(sprintf q{CREATE SUBSCRIPTION %s CONNECTION '%s dbname=postgres' PUBLICATION %1$s %s},
		$name, $publisher->connstr, $options // '');
	return $subscriber->wait_for_subscription_sync($publisher, $name);
}

subtest 'two ways, with a shared registry' => sub {
	for my $node (@nodes)
	{
		my $name = $node->name;
		$node->sql(
			"CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next(), origin text DEFAULT '$name');
			 CREATE PUBLICATION $name FOR TABLE t WHERE (origin = '$name') WITH (publish = insert)");
	}
	subscribe($nodes[$_], $nodes[ 1 - $_ ], $nodes[ 1 - $_ ]->name) for 0, 1;

	my @sessions = map { $_->background_psql('postgres') } @nodes;
	$_->query_until(qr/sent/, "\\echo sent\nINSERT INTO t SELECT FROM generate_series(1, 50000);\n") for @sessions;
	$_->quit for @sessions;
	for my $node (@nodes)
	{
		ok($node->wait_until('count(*) = 100000 FROM t'), $node->name . ' has every row');
		ok(!$node->log_contains(qr/duplicate key|conflict/), 'with no conflict');
	}
};

subtest "a publication of all tables in the registry's database" => sub {
	my ($publisher, $subscriber) = map { Idgen::Node->create($_) } qw(publisher subscriber);
	my $foreign_rows = 'SELECT count(*) FROM idgen_registry.workers WHERE pid <> ' . $subscriber->keeper_pid;

	$_->sql('CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next()); SELECT idgen_next()') for $publisher, $subscriber;
	$publisher->sql('CREATE PUBLICATION everything FOR ALL TABLES');
	subscribe($subscriber, $publisher, 'everything');

	$publisher->sql(q{SELECT idgen_registry.configure(lease => '20 s'); UPDATE idgen_registry.workers SET pid = 0});
	$publisher->restart;
	$publisher->sql('INSERT INTO t DEFAULT VALUES');
	ok($subscriber->wait_until('count(*) = 1 FROM t'), 'replicates the data');
	is($subscriber->sql($foreign_rows), 0, 'but no lease');
	is($subscriber->sql('SELECT lease, claims FROM idgen_registry.status, idgen_status'), '24:00:00|1', 'and no setting');
};

done_testing();
