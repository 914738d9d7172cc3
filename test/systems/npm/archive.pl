# The archive of "make npm", installed in IDGEN_TOOLS: in Node, in Chromium, under tsc and with PGlite.
use strict;
use warnings FATAL => 'all';

use Encode qw(decode);
use Idgen::Node;
use Idgen::Project;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = Idgen::Node->create('node');
my $project = Idgen::Project->new('test/systems/npm/project', 'examples/clients/pglite');

my (undef, @lines) = split /\n/, decode('UTF-8', slurp_file('test/support/data/forms.tsv'));
push @lines, split /\n/, $node->sql(<<'SQL');
SELECT concat_ws(E'\t', column1, column2, column3, column4)
FROM (SELECT hashint8extended(n, 1) & 9223372036854775807, 8 + n % 9 FROM generate_series(1, 300) n) s (id, bits),
     idgen_parts(id, bits) p, floor(extract(epoch FROM idgen_timestamp(id)) * 1000) ms, sha256(int8send(id)) key, LATERAL (
     VALUES ('timestamp', id::text, '', ms::text), ('bound', ms::text, '', idgen_bound(idgen_timestamp(id))::text),
            ('parts', id::text, bits::text, concat_ws(',', p.datacenter, p.worker_id, p.sequence)),
            ('hide', id::text, encode(key, 'hex'), idgen_hide(id, key))) v;
SQL
$node->sql('CREATE DATABASE short');
push @lines, split /\n/, $node->safe_psql('short', <<'SQL');
CREATE EXTENSION idgen53;
SELECT concat_ws(E'\t', 'short_' || column1, column2, column3, column4)
FROM (SELECT hashint8extended(n, 1) & 9007199254740991, 8 + n % 9 FROM generate_series(1, 100) n) s (id, bits),
     idgen_parts(id, bits) p, floor(extract(epoch FROM idgen_timestamp(id)) * 1000) ms, sha256(int8send(id)) key, LATERAL (
     VALUES ('timestamp', id::text, '', ms::text), ('bound', ms::text, '', idgen_bound(idgen_timestamp(id))::text),
            ('parts', id::text, bits::text, concat_ws(',', p.datacenter, p.worker_id, p.sequence)),
            ('to_text', id::text, '', idgen_to_text(id)), ('from_text', idgen_to_text(id), '', id::text),
            ('hide', id::text, encode(key, 'hex'), idgen_hide(id, key)), ('reveal', idgen_hide(id, key), encode(key, 'hex'), id::text)) v;
SQL
my @vectors = (
	(map { [ split /\t/ ] } grep { $_ } @lines),
	[ 'from_text', " 01221H8Q1MMZR\n", '', '38352658567418872' ],
	[ 'short_from_text', '01221H8Q1MMZR', '', 'error' ],
	[ 'short_timestamp', '"38352658567418872"', '', 'error' ],
	[ 'short_bound', '8000000000000', '', '9007199254740992' ],
	[ 'number', '9007199254740991', '', '007ZZZZZZZZZZ' ],
	(map { [ 'number', $_, '', 'error' ] } '9007199254740992', '1.5'),
	(map { [ 'to_text', $_, '', 'error' ] } '', '0x10', '1e3', '9223372036854775808'));
my @expected = map { $_->[3] } @vectors;

$project->add('vectors.js', 'export default ' . JSON::PP->new->ascii->encode([ map { [ map { "$_" } @$_ ] } @vectors ]));
$project->add('tables.sql', slurp_file('examples/clients/tables.sql'));
$project->add('main.js', 'import { run } from "./checks.js"; import vectors from "./vectors.js"; console.log(vectors.map(run).join(" "))');
$project->run("ln -s $ENV{IDGEN_TOOLS}/node_modules");

is_deeply([ split ' ', $project->run('node main.js') ], \@expected, 'Node agrees with the database on ' . @vectors . ' vectors');

# Chromium's own sandbox needs rights that a container may lack, and the page is ours.
my $page = $project->run(
	'HOME=$PWD chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-component-update'
	  . ' --disable-sync --host-resolver-rules="MAP * ~NOTFOUND" --user-data-dir=profile --allow-file-access-from-files --dump-dom "file://$PWD/page.html"');
is_deeply([ map { split ' ' } $page =~ m{<body>(.*)</body>}s ], \@expected, 'Chromium agrees with the database on the vectors');

is($project->run('node_modules/.bin/tsc --noEmit --strict --module nodenext --target es2022 typed.ts'), '', 'TypeScript finds the types');
is($project->run('node pglite.js'), qq{[1000,"string",true,1000,500]\n}, 'PGlite installs, partitions, reopens, pages, polls and resets');
is($project->run('node short.js'), qq{[53,"number",true]\n}, 'PGlite installs idgen53, and gives its IDs as numbers');

done_testing();
