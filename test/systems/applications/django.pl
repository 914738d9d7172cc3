# Django with auth and admin is adopted while it runs, with the recipe in examples/clients/django-adopted.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/applications';

use Application qw(in_each_edition);
use Idgen::Project;
use Rounds;
use Test::More;

my $rounds = q{shell -c 'from shop.rounds import run_rounds; run_rounds()'};
my $later_models = <<'PYTHON';
    id = models.BigAutoField(primary_key=True)


class Review(models.Model):
    author = models.ForeignKey(User, on_delete=models.CASCADE)
PYTHON

# A deployment without the recipe adds an integer foreign key.  Before Django 4.1, it also gives a
# key that becomes a BigAutoField a new sequence.
sub later_change
{
	my ($project, $database, $django, $user) = @_;
	my $review = qq{RECIPE=1 $django shell -v 0 -c 'from shop.models import *; print(Review.objects.create(author_id=$user).author.pk)' || true};
	my $has_serials = $project->run("$django version") =~ /^3/;

	$project->add('shop/models.py', $later_models);
	$project->run("$django makemigrations");

	# A current Django applies the migration, and then fails to create the new model's permissions.
	like($project->run("$django migrate || true"), qr/Applying shop.0002\w+[.]+ OK/, 'a later migration is applied');
	like($project->run($review), qr/integer out of range/, 'a later migration adds a foreign key that holds no ID');
	is($database->errors, ($has_serials ? 'public.shop_order.id ' : '') . 'public.shop_review.author_id',
		"idgen_check() has an error for all that Django's later migration has undone");
	like($project->run("RECIPE=1 $django migrate || echo failed"), qr/shop_review[.]author_id.*^failed$/ms,
		"with the recipe, Django's migrate fails with the errors of idgen_check()");

	$database->follow_remedies;
	$project->run("RECIPE=1 $django migrate");
	is($project->run($review), "$user\n", 'after the remedies, migrate passes and the foreign key holds an ID');
	return ok($database->is_new_id($database->sql("INSERT INTO shop_order (customer_id) VALUES ($user) RETURNING id")),
		'after the remedies, an order gets an ID again');
}

sub fresh_database
{
	my ($project, $database, $django) = @_;
	my $rows = 'SELECT u.id, u.username, o.id FROM auth_user u JOIN shop_order o ON o.customer_id = u.id ORDER BY o.id';
	my $load = "$django migrate; $django loaddata adopted.json";

	$project->run("RECIPE=1 $django dumpdata --natural-foreign -e contenttypes -e auth.permission -e sessions -o adopted.json");
	$database->sql("CREATE DATABASE $_") for qw(without_recipe fresh);
	like($project->run("export PGDATABASE=without_recipe; $load || true"), qr/out of range/, 'without the recipe, a new database cannot load the data');

	my $fresh = $database->beside('fresh');
	$project->run("export PGDATABASE=fresh RECIPE=1; $load");
	is($fresh->sql($rows), $database->sql($rows), 'with the recipe, migrate and loaddata give the same rows');
	is($fresh->count_keys('is_serial'), 0, 'with the recipe, no key of a new database is serial');
	return like($project->run("RECIPE=1 $django test"), qr/^Ran 2 tests.*^OK$/ms, "the project's tests pass in their own database");
}

sub adopt_django
{
	my ($database, $django) = @_;
	my $project = Idgen::Project->new('examples/clients/django-adopted', 'test/systems/applications/django');

	$project->add('adopted/idgen-portable.sql', $_) for $database->portable_file;
	$project->run("$django makemigrations; $django migrate");
	my $serial_keys = $database->count_keys('is_serial');
	my $process = Rounds->start($project, "$django $rounds");
	$process->next_key;

	$database->install;
	note $database->sql('SELECT * FROM idgen_check()');
	$database->sql('CALL idgen_widen_all()');
	cmp_ok($process->next_key, '<', 2**31, 'after the widening, the old process works with serial keys');
	is(join("\n", $process->failures), '', 'no request fails during the widening');
	is($database->errors, '', 'idgen_check() has no error after the widening');

	$process->stop;
	$process = Rounds->start($project, "$django $rounds", RECIPE => 1);
	$process->next_key;
	$database->sql('CALL idgen_migrate_all()');
	my $user = $process->next_key;
	is($database->count_keys('is_adopted'), $serial_keys, "all $serial_keys serial keys are switched");
	ok($database->is_new_id($user), 'the restarted process gives a user an ID');
	is(join("\n", $process->failures), '', 'no request fails during the switch');
	is($project->run("RECIPE=1 $django makemigrations --dry-run"), "No changes detected\n", 'the recipe asks for no migration');
	$process->stop;

	if ($project->run("$django version") !~ /^3/)
	{
		$process = Rounds->start($project, "$django $rounds");
		like($process->next_outcome, qr/^failed/, 'without the recipe, this Django cannot use the keys');
		$process->stop;
	}

	later_change($project, $database, $django, $user);
	fresh_database($project, $database, $django);

	$process = Rounds->start($project, "$django $rounds", RECIPE => 1);
	$process->next_key;
	$database->revert_all;
	cmp_ok($process->next_key, '<', 2**31, 'after idgen_revert, a user gets a small key');
	is($database->count_keys('is_serial'), $serial_keys + 1, 'after idgen_revert, every key has its sequence back');

	$database->sql('CALL idgen_uninstall()');
	ok($process->next_key, 'Django works once idgen is uninstalled');
	is(join("\n", $process->failures), '', 'no request fails during the revert and the uninstall');
	return $process->stop;
}

# Debian's Django makes serial keys, and a current one makes identity columns.
local $ENV{DJANGO_SETTINGS_MODULE} = 'settings';
for my $django ('/usr/bin/python3 -m django', "$ENV{IDGEN_TOOLS}/bin/python -m django")
{
	my $version = Idgen::Project->new('test/systems/applications/django')->run("$django version") =~ s/\n//r;

	in_each_edition("Django $version", sub { adopt_django(@_, $django) });
}

done_testing();
