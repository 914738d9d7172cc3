# The Django recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/clients';

use Recipe qw(start_server write_project run_client check_order);
use Test::More;

my $node = start_server();
my $project = write_project('django_driver.py', 'python', 'shop/models.py', 'shop/views.py');
my $report = run_client("$ENV{IDGEN_CLIENT}/python/bin/python", "$project/django_driver.py");

check_order($node, $report->{reply}, 'shop_order', 'shop_line');
is($report->{changes}, "No changes detected\n", 'the default does not ask for one migration after another');

done_testing();
