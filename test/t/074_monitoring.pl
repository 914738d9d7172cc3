# The exporter's queries and the alert rules, with the real tools.
use strict;
use warnings FATAL => 'all';

use HTTP::Tiny;
use Idgen::Node;
use Idgen::Process;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils;
use Test::More;

command_ok([qw(promtool check rules docs/monitoring/alerts.yml)], 'the rules are valid');
command_ok([qw(promtool test rules test/data/alerts_test.yml)], 'each fires for its trouble alone');

my $node = Idgen::Node->create('node');
$node->sql(
	q{CREATE ROLE exporter LOGIN IN ROLE pg_monitor;
	  CREATE TABLE events (id bigint DEFAULT idgen_next()) PARTITION BY RANGE (id);
	  SELECT idgen_create_partitions('events', '1 day', now(), now() + interval '10 days');
	  CREATE TABLE other (day date) PARTITION BY RANGE (day);
	  INSERT INTO events DEFAULT VALUES});

sub scrape
{
	my ($queries) = @_;
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $exporter = Idgen::Process->start(
		[
			'prometheus-postgres-exporter', "--web.listen-address=$address", "--extend.query-path=docs/monitoring/$queries.yaml",
			'--disable-default-metrics', '--disable-settings-metrics'
		],
		environment => { DATA_SOURCE_NAME => $node->connstr . ' dbname=postgres user=exporter sslmode=disable' });
	my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef);
	my $text = wait_for('the exporter', sub { my $reply = $client->get("http://$address/metrics"); $reply->{success} && $reply->{content} });

	$exporter->finish('KILL');
	return $text =~ /^(idgen_\w+)(?:[{].*[}])? (\S+)$/gm;
}

my %metrics = map { scrape($_) } qw(server registry);
is("@metrics{qw(idgen_ready idgen_ids_issued_total idgen_registry_worker_ids idgen_registry_worker_ids_in_use)}",
	'1 1 32 1', 'a pg_monitor role exports the state');
cmp_ok(abs($metrics{idgen_partition_headroom_seconds} / 86_400 - 10.5), '<', 0.6, 'and the headroom of the partitions');

my %used = map { $_ => 1 } slurp_file('docs/monitoring/alerts.yml') =~ /\b(idgen_\w+)/g;
ok(exists $metrics{$_}, "$_ is exported") for sort keys %used;

done_testing();
