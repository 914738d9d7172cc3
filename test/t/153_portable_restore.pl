# A portable database that is restored while its IDs lead the clock starts above them.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = PostgreSQL::Test::Utils::tempdir();
my ($recipe) = doc_blocks('docs/portable.md', 'sh');
my $insert = 'INSERT INTO outbox DEFAULT VALUES RETURNING id';
my $poll = 'SELECT max(id) FROM idgen_poll(NULL::outbox, %s)';

for my $kind (qw(idgen idgen53))
{
	my $node = Idgen::Portable->create_empty($kind, kind => $kind, fake_clock => 1);
	my %install = (extension => "CREATE EXTENSION $kind", script => '\i ' . $node->script);
	my %last;

	$node->set_clock('2030-01-01 00:00:00');
	for my $form (keys %install)
	{
		$node->as_owner("CREATE DATABASE $form");
		$node->as_owner("$install{$form}\n; CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next())", $form);
	}
	$node->crash;
	$node->start;
	$last{$_} = $node->as_owner($insert, $_) for keys %install;
	is($node->as_owner("SELECT idgen_timestamp($last{script}) - now()", 'script'), '00:00:05', "$kind: IDs lead the clock after a crash");
	$node->set_clock('2030-01-01 00:00:01');

	for (
		[ 'a plain dump', 'extension', undef, 'pg_dump "$SOURCE" | psql -Xq -v ON_ERROR_STOP=1 "$TARGET"' ],
		[ 'the recipe, from an extension to the script', 'extension', 'script', $recipe ],
		[ 'the recipe, from the script to an extension', 'script', 'extension', $recipe ])
	{
		my ($way, $source, $form, $commands) = @$_;
		my $target = 'target_' . ($form // 'empty');
		my $name = "$kind, $way";
		local $ENV{SOURCE} = $node->connstr($source) . ' user=owner';
		local $ENV{TARGET} = $node->connstr($target) . ' user=owner';

		$node->as_owner("CREATE DATABASE $target");
		$node->as_owner($install{$form}, $target) if $form;
		command_ok([ qw(bash -e -o pipefail -c), "cd $directory\n$commands" ], "$name: the owner can restore the dump");
		is($node->as_owner(sprintf($poll, 0), $target), $last{$source}, "$name: a reader gets the restored row before any ID is drawn");
		is($node->as_owner(sprintf($poll, $last{$source}), $target), '', "$name: a reader can go on from the restored row");

		my $id = $node->as_owner($insert, $target);
		cmp_ok($id, '>', $last{$source}, "$name: the first ID is above those of the dump");
		is($node->as_owner(sprintf($poll, $last{$source}), $target), $id, "$name: a reader gets the first new row");
	}

	# No rollback undoes a setval, so the epoch must be checked before the mark is set.
	local $ENV{SOURCE} = $node->connstr('older_epoch');
	local $ENV{TARGET} = $node->connstr('refusing');
	$node->as_owner('CREATE DATABASE older_epoch; CREATE DATABASE refusing');
	$node->as_owner(slurp_file($node->script) =~ s/1577836800000/1288834974657/gr . 'SELECT idgen_next()', 'older_epoch');
	$node->as_owner($install{script}, 'refusing');
	command_fails_like([ qw(sh -ec), "cd $directory\n$recipe" ], qr/out of bounds/, "$kind: the recipe refuses another epoch");
	is($node->as_owner('SELECT state FROM idgen_status', 'refusing'), 'ready', "$kind: a refused restore leaves the generator ready");
	$node->stop;
}

done_testing();
