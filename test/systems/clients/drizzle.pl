# The Drizzle recipe.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/clients';

use JSON::PP;
use Recipe qw(start_server sql new_project check_order);
use Test::More;

my $node = start_server();
my $project = new_project('drizzle');
my $server = 'postgresql://app@127.0.0.1:' . $node->port;

@ENV{qw(DATABASE_URL npm_config_update_notifier)} = ("$server/shop", 'false');
diag($project->run("ln -s $ENV{IDGEN_TOOLS}/node_modules; npx drizzle-kit --version"));
sql($node, 'CREATE EXTENSION idgen');

# drizzle-kit exits with 0 after an error, too.
like($project->run('npx drizzle-kit push'), qr/Changes applied/, 'push creates the tables');
like($project->run('npx drizzle-kit push'), qr/No changes detected/, 'and a second push has nothing to do');

my ($reply, $lines) = split /\n/, $project->run('node order.js');
check_order($node, $reply, 'orders', 'lines');
is( join("\n", map { "$_->{id}|$_->{orderId}|$_->{item}" } @{ decode_json($lines) }),
	sql($node, q{SELECT id, order_id, item FROM lines WHERE item NOT IN ('lamp', 'desk') ORDER BY id}),
	'500 related rows keep their IDs and their text');

$project->run('sh pull.sh');
is($project->run('cp drizzle/schema.ts pulled-schema.js; node pulled.js'), "100\n", 'a pulled schema finds the rows that it inserts');

sql($node, 'CREATE DATABASE shop_test');
$project->run(<<"END");
rm -r drizzle
npx drizzle-kit generate --custom --name idgen
echo 'CREATE EXTENSION idgen;' >drizzle/0000_idgen.sql
npx drizzle-kit generate
DATABASE_URL=$server/shop_test npx drizzle-kit migrate
END
is($node->safe_psql('shop_test', q{INSERT INTO orders (customer) VALUES ('Ada') RETURNING id > 2^53}),
	't', 'migrations set up a test database, for a role that is no superuser');

$ENV{DATABASE_URL} = "$server/shop_test";
$node->safe_psql('shop_test', q{SET ROLE app; CALL idgen_partition_table('orders', '1 day')});
like($project->run('npx drizzle-kit generate'), qr/No schema changes/, 'generate leaves a partitioned table alone') for 1, 2;
$project->run(q{sed -i 's/customer: /note: text(), &/' schema.js; npx drizzle-kit generate; npx drizzle-kit migrate; node order.js});
is($node->safe_psql('shop_test', 'SELECT count(*) FROM lines JOIN orders_old o ON o.id = order_id WHERE note IS NULL'),
	502, 'a later migration alters it, and rows go in');

done_testing();
