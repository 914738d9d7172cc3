# The node-postgres recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use JSON::PP;
use Recipe qw(start_server sql create_tables new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('node');

create_tables($node);
my $report = decode_json($project->run("ln -s $ENV{IDGEN_TOOLS}/node_modules; node driver.mjs"));

diag($report->{version});
check_order($node, $report->{reply}, 'orders', 'lines');
is(join("\n", map { "$_->{id}|$_->{item}" } @{ $report->{lines} }),
	sql($node, 'SELECT id, item FROM lines ORDER BY id'),
	'an ID finds its rows as a string, and survives JSON from the server as text');
isnt($report->{uncast}, $report->{odd}, 'but not as a number');

done_testing();
