# The Rails recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use JSON::PP;
use Recipe qw(start_server sql new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('rails');

# Debian's Ruby has the gems, whichever comes first on the path.
$project->run('/usr/bin/rake db:migrate db:rollback; /usr/bin/rake db:migrate');
my $report = decode_json($project->run('/usr/bin/ruby driver.rb'));

diag("Rails $report->{version}");
check_order($node, $report->{reply}, 'orders', 'lines');
is($report->{foreign_key}, sql($node, 'SELECT DISTINCT to_jsonb(order_id::text) FROM lines'), 'a foreign key is text, too');
is(join("\n", @{ $report->{bulk} }), sql($node, q{SELECT id FROM orders WHERE customer <> 'Ada' ORDER BY id}),
	'insert_all returns the IDs');

sub check_test_database
{
	my ($source, $commands) = @_;

	$project->run("$commands; /usr/bin/rake db:test:prepare; RAILS_ENV=test /usr/bin/rake db:fixtures:load");
	return is(
		$node->safe_psql('shop_test', q{INSERT INTO lines (order_id, item) SELECT id, 'pen' FROM orders RETURNING id > 2^53}),
		't', "a role that is no superuser loads a test database, with fixtures, from $source");
}

check_test_database('schema.rb', '/usr/bin/rake db:schema:dump');
check_test_database('structure.sql', 'export SCHEMA_FORMAT=sql; /usr/bin/rake db:schema:dump');
check_test_database('a schema.rb that first creates every schema, as those of Rails 7.1 to 8.0 do',
	q{sed -i '/Schema.define/a create_schema "idgen_internal"' db/schema.rb; grep create_schema db/schema.rb});

done_testing();
