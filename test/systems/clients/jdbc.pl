# The JDBC recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use JSON::PP;
use Recipe qw(start_server sql create_tables new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('jdbc');
my $java = 'java -cp .:/usr/share/java/postgresql.jar Main';
my $url = 'jdbc:postgresql://127.0.0.1:' . $node->port . '/shop?user=app';

create_tables($node);
$project->run('javac -Xlint:all -Werror *.java');
check_order($node, $project->run("$java '$url' Ada lamp desk"), 'orders', 'lines');

for my $option (qw(reWriteBatchedInserts=false reWriteBatchedInserts=true))
{
	my $order = decode_json($project->run("$java '$url&$option' Bob \$(seq 500)"));

	is(join("\n", @{ $order->{lines} }), sql($node, "SELECT id FROM lines WHERE order_id = $order->{id} ORDER BY item::int"),
		"a batch of 500 returns each row's ID in turn, with $option");
}

done_testing();
