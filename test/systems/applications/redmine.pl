# Redmine is adopted while it serves its API, by the recipe in examples/clients/rails-adopted.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/applications';

use Application qw(in_each_edition);
use File::Temp ();
use Idgen::Project;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils qw(slurp_file);
use Rounds;
use Test::More;

my $recipe = 'examples/clients/rails-adopted';
my $own_files = 'test/systems/applications/redmine';

# Debian's Ruby has the gems, whichever comes first on the path.
my $rails = '/usr/bin/ruby bin/rails';
my $rake = '/usr/bin/ruby bin/rake';

# The recipe names the extension of 64-bit IDs.
sub add_from_recipe
{
	my ($project, $database, @files) = @_;
	my $kind = $database->kind;

	$project->add($_, slurp_file("$recipe/$_") =~ s/enable_extension "idgen"/enable_extension "$kind"/r) for @files;
	return;
}

# Debian's Redmine, without its links to the system's settings and data.
sub new_redmine
{
	my ($database) = @_;
	my $project = Idgen::Project->new('/usr/share/redmine', $own_files);
	my $logs = File::Temp::tempdir('redmine_XXXX', DIR => "$ENV{TESTDIR}/tmp_check/log");

	$project->run("rm instances Gemfile.lock config/database.yml; mkdir -p instances/default; ln -s $logs instances/default/log");
	$project->add('Gemfile.local', qq{gem "pg"\ngem "webrick"\n});
	$project->add('instances/default/config/secret_key.txt', 'for tests only');
	$project->add('instances/default/config/database.yml',
		"production: { adapter: postgresql, database: app, prepared_statements: false }\ntest: { adapter: postgresql, database: app_test }\n");
	$project->add('config/additional_environment.rb', 'config.active_record.schema_format = ENV.fetch("SCHEMA_FORMAT", "ruby").to_sym');
	$project->add($_, slurp_file("examples/clients/$_")) for qw(exact-json.js package.json);
	$project->add('db/idgen-portable.sql', $_) for $database->portable_file;
	add_from_recipe($project, $database, qw(config/initializers/idgen.rb lib/tasks/idgen.rake));
	$project->run('/usr/bin/bundle install --local --quiet');
	return $project;
}

# Starts a web server, and returns it and its address.
sub start_server
{
	my ($project, %environment) = @_;
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $server = $project->start("$rails server -u webrick -b 127.0.0.1 -p $port -P $port.pid", %environment);

	wait_for('Redmine to start', sub { $server->output =~ /HTTPServer#start|Exiting/ });
	die $server->output if $server->output =~ /Exiting/;
	return ($server, "http://127.0.0.1:$port");
}

sub fill
{
	my ($project, $environment) = @_;
	return $project->run("$rails runner -e $environment fill.rb") =~ /^(\w{40})$/m ? $1 : die 'no API key';
}

# Short IDs need no care in JavaScript.
sub start_client
{
	my ($project, $database, $address, $api_key, $parser) = @_;

	$parser //= $database->kind eq 'idgen53' ? 'plain' : 'exact';
	return Rounds->start($project, "node client.mjs $address $api_key $parser");
}

sub later_change
{
	my ($project, $database, $issue) = @_;
	my $review = qq{$rails runner 'class Review < ActiveRecord::Base; end; p Review.create!(issue_id: $issue).reload.issue_id' 2>&1 || true};

	$project->run("cp *_create_reviews.rb db/migrate; $rake db:migrate");
	like($project->run($review), qr/RangeError/, 'a later migration adds a reference that holds no ID');
	is($database->errors, 'public.reviews.issue_id', 'idgen_check() has an error for the narrow reference of a later migration');
	like($project->run("$rake idgen:check || echo failed"), qr/reviews[.]issue_id.*^failed$/ms,
		"the recipe's task fails with the error of idgen_check()");

	$database->follow_remedies;
	is($project->run("$rake idgen:check; $review"), "$issue\n", 'after the remedy, the task passes and the reference holds an ID');
	return;
}

sub fresh_database
{
	my ($project, $database, $format) = @_;
	my $fresh = $database->beside('app_test');

	local $ENV{SCHEMA_FORMAT} = $format;
	$project->run("$rake db:schema:dump; RAILS_ENV=test $rake db:drop db:create db:schema:load");
	is($fresh->count_keys('is_adopted'), $database->count_keys('is_adopted'), "db:schema:load from $format gives every key idgen's default");

	my $api_key = fill($project, 'test');
	my ($server, $address) = start_server($project, RAILS_ENV => 'test');
	my $client = start_client($project, $database, $address, $api_key);

	ok($fresh->is_new_id($client->next_key), "Redmine works in the test database from $format, where even its statuses have IDs");
	is($fresh->errors, '', "idgen_check() has no error in the test database from $format");
	$client->stop;
	return $server->finish('KILL');
}

sub adopt_redmine
{
	my ($database) = @_;
	my $project = new_redmine($database);

	$project->run("$rake db:migrate");
	my $serial_keys = $database->count_keys('is_serial');
	my $api_key = fill($project, 'production');
	my ($old_server, $old_address) = start_server($project);
	my $old_client = start_client($project, $database, $old_address, $api_key);
	my $old_issue = $old_client->next_key;

	$database->install;
	note $database->sql('SELECT * FROM idgen_check()');
	like($database->error_of('CALL idgen_migrate_all()'), qr/55000: .*author_id/s, 'the switch is refused while references are narrow');

	add_from_recipe($project, $database, 'db/migrate/20270101000001_widen_keys.rb');
	like($project->run("$rake db:migrate"), qr/stay narrow.*done_ratio/s, 'the migration prints the integer columns that stay narrow');
	cmp_ok($old_client->next_key, '<', 2**31, 'after the widening, the old process works with serial keys');
	is(join("\n", $old_client->failures), '', 'no request fails during the widening');
	is($database->errors, '', 'idgen_check() has no error after the widening');

	# The old process stays, to show why a restart is needed.
	my ($server, $address) = start_server($project);
	$old_client->stop;
	my $client = start_client($project, $database, $address, $api_key);
	$client->next_key;

	add_from_recipe($project, $database, 'db/migrate/20270101000002_switch_keys.rb');
	$project->run("$rake db:migrate");
	my $issue = $client->next_key;
	is($database->count_keys('is_adopted'), $serial_keys, "all $serial_keys serial keys are switched");
	ok($database->is_new_id($issue), 'the restarted process gives an issue an ID');
	is($database->sql("SELECT count(parent_id) FROM issues WHERE id IN ($old_issue, $issue)"), 2, 'JavaScript got the keys that are stored');
	is(join("\n", $client->failures), '', 'no request fails during the switch');

	like($project->run("$rake db:rollback || true"), qr/IrreversibleMigration.*idgen_revert/s, 'a rollback of the switch is refused, with the cure');

	$old_client = start_client($project, $database, $old_address, $api_key);
	like($old_client->next_outcome, qr/^failed POST users.json/, 'a process that was not restarted cannot write');
	$old_client->stop;
	$old_server->finish('KILL');

	if ($database->kind eq 'idgen')
	{
		my $rounding_client = start_client($project, $database, $address, $api_key, 'plain');

		ok(wait_for('a rounded ID', sub { $rounding_client->failures }), 'a client that uses JSON.parse fails on 64-bit IDs');
		$rounding_client->stop;
	}

	# The rounds would only slow the next steps down.
	$client->stop;
	later_change($project, $database, $issue);
	fresh_database($project, $database, $_) for qw(ruby sql);

	$client = start_client($project, $database, $address, $api_key);
	$client->next_key;
	$database->revert_all;
	cmp_ok($client->next_key, '<', 2**31, 'after idgen_revert, an issue gets a small key');
	is($database->count_keys('is_serial'), $serial_keys + 1, 'after idgen_revert, every key has its sequence back');

	$database->sql('CALL idgen_uninstall()');
	ok($client->next_key, 'Redmine works once idgen is uninstalled');
	is($database->sql("SELECT count(*) FROM issues WHERE id IN ($old_issue, $issue)"), 2,
		'after the uninstall, issues keep their serial keys and their IDs');
	is(join("\n", $client->failures), '', 'no request fails during the revert and the uninstall');
	$client->stop;
	return $server->finish('KILL');
}

local $ENV{RAILS_ENV} = 'production';
in_each_edition('Redmine', \&adopt_redmine);

done_testing();
