# The SQLAlchemy recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/clients';

use Recipe qw(start_server write_project run_client check_order);
use Test::More;

my $node = start_server();
my $project = write_project('sqlalchemy_driver.py', 'python', 'orders.py');
my $report = run_client("$ENV{IDGEN_CLIENT}/python/bin/python", "$project/sqlalchemy_driver.py");

check_order($node, $report->{reply}, 'orders', 'lines');

done_testing();
