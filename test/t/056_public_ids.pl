# The public forms as applications use them; test/sql/test_forms.sql has the rest.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(doc_blocks passes_tap);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

passes_tap([qw(build/asan/public_forms test/support/data/forms.tsv)], 'libidgen matches the vectors');

my $node = Idgen::Node->create('node');
my ($text, $hidden, $quiet, $stored, $json) = doc_blocks('docs/clients.md', 'sql');

$node->sql(
	'CREATE TABLE orders (id bigint PRIMARY KEY, total int DEFAULT 5);
	 INSERT INTO orders SELECT unnest(idgen_next_batch(1000)); CREATE ROLE app LOGIN; GRANT SELECT ON orders TO app');

is($node->sql($text), "01221H8Q1MMZR\n38352658567418872", 'the documented text form');

subtest 'JSON.parse over 1,000 IDs' => sub {
	my $parse = sub {
		my $script = 'for (const row of JSON.parse(require("fs").readFileSync(0))) console.log(String(row.id))';

		IPC::Run::run([ 'node', '-e', $script ], \$node->sql($_[0]), \my $output) or die 'node failed';
		return [ sort split /\n/, $output ];
	};
	my @ids = split /\n/, $node->sql('SELECT id FROM orders ORDER BY id');
	my %rounded = map { $_ => 1 } @{ $parse->('SELECT json_agg(orders) FROM orders') };

	cmp_ok(scalar keys %rounded, '<', 100, 'most are lost as numbers');
	is_deeply($parse->($json), \@ids, 'and all arrive through idgen_json');
};

subtest 'the key stays out of the log' => sub {
	my $key = 'c0ffee' x 6;
	my $id = $node->sql('SELECT min(id) FROM orders');
	my $form = $node->sql("SELECT idgen_hide($id, '\\x$key')");
	my ($lookup) = $hidden =~ /^(SELECT .* WHERE id = idgen_reveal.*?;)/m;
	my $script = PostgreSQL::Test::Utils::tempdir() . '/lookup.sql';
	my $offset = -s $node->logfile;

	$node->sql("$quiet ALTER ROLE app SET log_statement = 'all'; ALTER ROLE app SET log_min_duration_statement = 0");

	# pgbench sends its variables as parameters.
	append_to_file($script, $lookup =~ s/[\$]1/:form/r =~ s/[\$]2/:key/r =~ s/;/ \\gset/r);
	my @pgbench = (qw(pgbench -n -t1 -M extended -U app -f), $script, "-Dkey=\\x$key", $node->connstr('postgres'));
	command_ok([ @pgbench, "-Dform=$form" ], 'the documented look-up finds one row');
	command_fails([ @pgbench, '-Dform=oops' ], 'a bad text fails');

	$node->sql($stored) for 1 .. 2;
	my $by_stored_key = 'SELECT count(*) FROM orders WHERE id = from_public_id(to_public_id((SELECT min(id) FROM orders)))';
	is($node->sql($by_stored_key, extra_params => [qw(-U app)]), 1, 'a key kept in the database works');
	like($node->error_of('SET ROLE app; TABLE private.id_key'), qr/permission denied/, 'and the application cannot read it');
	my $stored_key = $node->sql(q{SELECT encode(key, 'hex') FROM private.id_key});

	my $log = slurp_file($node->logfile, $offset);
	like($log, qr/execute .*idgen_reveal.*invalid text form/s, 'the statements and the error are logged');
	unlike($log, qr/$key|$stored_key/, 'but neither key');
};

done_testing();
