# The node-postgres recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/clients';

use Idgen::Util qw(doc_blocks);
use Recipe qw(start_server write_project run_client check_order);
use Test::More;

my $node = start_server();
my $project = write_project('node_driver.mjs', 'js', 'orders.mjs');

symlink "$ENV{IDGEN_CLIENT}/node_modules", "$project/node_modules" or BAIL_OUT("could not link the client: $!");
$node->sql(grep { /CREATE TABLE/ } doc_blocks('docs/clients.md', 'sql'));
my $report = run_client('node', "$project/node_driver.mjs");

check_order($node, $report->{reply}, 'orders', 'lines');
is(join("\n", map { "$_->{id}|$_->{item}" } @{ $report->{lines} }),
	$node->sql('SELECT id, item FROM lines ORDER BY id'),
	'an ID finds its rows as a string, and survives JSON from the server as text');
isnt($report->{uncast}, $report->{odd}, 'but not as a number');

done_testing();
