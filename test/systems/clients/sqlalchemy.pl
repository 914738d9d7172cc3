# The SQLAlchemy recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use JSON::PP;
use Recipe qw(start_server sql new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('sqlalchemy');
my $report = decode_json($project->run("$ENV{IDGEN_TOOLS}/bin/python driver.py"));

diag("SQLAlchemy $report->{version}");
check_order($node, $report->{reply}, 'orders', 'lines');
is($node->count_in_log(qr/(?:statement|execute [^:]+): INSERT INTO orders/), 2, 'after that order, 500 more take one statement');
is(join("\n", @{ $report->{bulk} }), sql($node, q{SELECT id, customer FROM orders WHERE customer <> 'Ada' ORDER BY id}),
	'and each object gets the ID of its own row');
like($report->{migration}, qr/server_default=sa[.]text[(]'idgen_next[(][)]'[)]/, 'Alembic writes the default');
is_deeply($report->{changes}, [], 'and then finds nothing to change or drop');
is_deeply($report->{partitioned}, [], 'nor in a partitioned table');

done_testing();
