# The recipes for TypeORM, Sequelize, MikroORM, Kysely and PostGraphile, through each tool's cycle, in both editions.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use Idgen::Portable;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Recipe qw(start_server sql new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('.');
my $tool;

sub step
{
	my ($name) = @_;
	return $project->run("NODE_NO_WARNINGS=1 node cycle.js $tool $name");
}

sub schema
{
	return [ grep { !/restrict|idgen seal/ } split /\n/, $project->run('pg_dump --schema-only') ];
}

sub works
{
	my ($when) = @_;
	my $schema = schema();

	is(step('diff') . step('diff'), "[]\n[]\n", "$when: two diffs find nothing");
	is_deeply(schema(), $schema, 'and change nothing');

	sql($node, 'TRUNCATE orders, lines');
	check_order($node, step('insert'), 'orders', 'lines', 'idgen.');
	sql($node, q{TRUNCATE orders, lines; INSERT INTO orders (customer) SELECT generate_series(1, 500)});
	return is(join("\n", @{ decode_json(step('page')) }), sql($node, 'SELECT id FROM orders ORDER BY id'), 'paging gives 500 rows of one statement');
}

sub cycle
{
	my ($edition) = @_;
	my $setup = slurp_file('examples/clients/schemas.sql');

	$setup =~ s/^CREATE EXTENSION.*/'SET search_path = idgen; \i ' . Idgen::Portable::script()/me if $edition eq 'portable';
	$node->sql('DROP DATABASE shop; CREATE DATABASE shop OWNER app');
	sql($node, "SET ROLE app; $setup");

	step('create');
	works('as created');
	sql($node, q{SET ROLE app; CALL idgen.idgen_partition_table('orders', '1 day', partition_schema => 'partitions')});
	works('partitioned');
	step('reset');
	works('after a reset');
	is(sql($node, q{SELECT count(*) FROM pg_views WHERE schemaname = 'idgen'}), 3, 'idgen keeps its views');
	return if $tool ne 'typeorm';

	step('createSerial');
	sql($node, "SET ROLE app; CALL idgen.idgen_migrate('$_', 'id')") for qw(orders lines);
	return works('migrated from a serial key');
}

$ENV{DATABASE_URL} = 'postgresql://app@127.0.0.1:' . $node->port . '/shop';
$project->run("ln -s $ENV{IDGEN_TOOLS}/node_modules");
for (split ' ', $ENV{ORMS} // 'typeorm sequelize mikroorm kysely postgraphile')
{
	$tool = $_;
	subtest("$tool, $_ edition", \&cycle, $_) for qw(C portable);
}
done_testing();
