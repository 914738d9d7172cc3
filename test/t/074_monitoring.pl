# The exporter's queries and the alert rules, with the real tools.
use strict;
use warnings FATAL => 'all';

use HTTP::Tiny;
use Idgen::Example qw(example);
use Idgen::Node;
use Idgen::Process;
use Idgen::Util qw(wait_for);
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

command_ok([qw(promtool check rules docs/monitoring/alerts.yml)], 'the alert rules are valid');
command_ok([qw(promtool test rules test/support/data/alerts_test.yml)], 'each alert fires for its own fault alone');

my $rules = slurp_file('docs/monitoring/alerts.yml');
my @alerts = sort $rules =~ /alert: (\w+)/g;
is_deeply([ sort(uniq(slurp_file($_) =~ /\b(Idgen[A-Z]\w+)/g)) ], \@alerts, "$_ has every alert")
  for 'docs/operations.md', 'test/support/data/alerts_test.yml';

my $node = Idgen::Node->create('node', fake_clock => 1, conf => q{idgen.max_clock_lead = '1h'});
$node->sql(example('operations', 'sql', qr/CREATE ROLE/));
$node->sql(
	q{CREATE TABLE with_policy (id bigint DEFAULT idgen_next()) PARTITION BY RANGE (id);
	  CREATE TABLE without_policy (LIKE with_policy INCLUDING ALL) PARTITION BY RANGE (id);
	  CREATE TABLE with_gap (LIKE with_policy INCLUDING ALL) PARTITION BY RANGE (id);
	  CREATE TABLE other (day date, author_id int) PARTITION BY RANGE (day);
	  SELECT idgen_set_partitioning('with_policy', '1 day', ahead => '20 days');
	  SELECT idgen_create_partitions('without_policy', '1 day', now(), now() + interval '10 days');
	  SELECT idgen_create_partitions('with_gap', '1 day', now() + interval '2 days', now() + interval '10 days');
	  CREATE INDEX ON with_policy (id); ALTER TABLE with_policy ALTER id SET NOT NULL; SELECT idgen_create_consumer('with_policy', 'stopped');
	  INSERT INTO with_policy DEFAULT VALUES});
{
	local @ENV{qw(PGHOST PGPORT DC PASSWORD)} = ($node->host, $node->port, 1, 'secret');
	system_or_bail('sh', '-ec', example('fleet', 'sh', qr/createdb/));
}

# Runs the manual's command; returns the metrics by name, with any table's after it.
sub scrape
{
	my ($queries, $database) = @_;
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $source = $node->connstr . " dbname=$database";
	my $command = example('operations', 'sh', qr/exporter/);

	$command =~ s{host=\S+ dbname=app}{$source} or die 'the example has changed';
	$command =~ s{server[.]yaml\n}{docs/monitoring/$queries.yaml --web.listen-address=$address} or die 'the example has changed';

	my $exporter = Idgen::Process->start([ 'sh', '-c', $command ]);
	my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef);
	my $text = wait_for('the exporter', sub { my $reply = $client->get("http://$address/metrics"); $reply->{success} && $reply->{content} });

	$exporter->finish('KILL');
	$text =~ s/[{](?:parent="(\w+)")?.*[}]/$1 ? ":$1" : ''/ge;
	return $text =~ /^(idgen_\S+) (\S+)$/gm;
}

my $writer = $node->background_psql('postgres');
$writer->query_safe('BEGIN; SELECT idgen_next()');
$node->set_clock(30);
my %metrics = (scrape('server', 'postgres'), scrape('registry', 'ids'));
$writer->quit;
cmp_ok($metrics{idgen_horizon_age_seconds}, '>', 29, 'an open transaction shows in the age of the horizon');
cmp_ok($metrics{idgen_consumer_lag_seconds}, '>', 29, "an unread row shows in its consumer's lag");
is("@metrics{qw(idgen_ready idgen_embedded idgen_ids_issued_total idgen_clock_lead_seconds)}",
	'1 1 2 0', 'a pg_monitor role exports the state of a server');
is(join(' ', map { $metrics{"idgen_registry_$_"} } qw(worker_ids worker_ids_held detects_failover copy_age_seconds)),
	'32 0 1 +Inf', 'a pg_monitor role exports the state of a registry that was set up as the manual says');

my %days = map { $_ => $metrics{"idgen_partition_headroom_seconds:$_"} / 86_400 } qw(with_policy without_policy with_gap);
cmp_ok(abs($days{with_policy} - 20.5), '<', 0.6, 'the headroom of a table with a policy is exported');
cmp_ok(abs($days{without_policy} - 10.5), '<', 0.6, 'the headroom of a table without a policy is exported');
is($days{with_gap}, 0, 'a table with no partition for today exports no headroom');

is($metrics{idgen_check_errors}, 1, 'a narrow reference counts as an error of idgen_check');

my %exported = map { s/:.*//r => 1 } keys %metrics;
ok($exported{$_}, "$_ is exported") for uniq($rules =~ /\b(idgen_\w+)/g);

$node->next_id;
$node->set_clock('-600');
%metrics = scrape('server', 'postgres');
ok($metrics{idgen_ready} && $metrics{idgen_clock_lead_seconds} > 300, 'a step back of the clock shows as a lead');

done_testing();
