# The Django recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use Recipe qw(start_server sql new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('django');
my $django = "DJANGO_SETTINGS_MODULE=settings $ENV{IDGEN_TOOLS}/bin/python -m django";

diag('Django ' . $project->run("$django version"));
$project->run("$django makemigrations; $django migrate");
check_order($node, $project->run("$django shell -v 0 -c 'import order'"), 'shop_order', 'shop_line');
is($project->run("$django makemigrations --dry-run"), "No changes detected\n", 'the field asks for no further migration');
like($project->run("$django test"), qr/^Ran 6 tests.*^OK$/ms, 'shop/tests.py passes, in a database made by no superuser');

my $query = 'SELECT * FROM shop_order JOIN shop_line l ON order_id = shop_order.id ORDER BY l.id';
my $rows = sql($node, $query);
$project->run("$django dumpdata shop -o shop.json; $django flush --no-input");
is(sql($node, $query), '', 'flush empties the tables');
$project->run("$django loaddata shop.json");
is(sql($node, $query), $rows, 'and loaddata brings back the same IDs');

done_testing();
