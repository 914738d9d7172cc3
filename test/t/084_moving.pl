# Moving a database between the editions, by dump and by logical replication.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = PostgreSQL::Test::Utils::tempdir();
my $c = Idgen::Node->create('c');
my $stock = Idgen::Portable->create_empty('stock');
my ($recipe) = doc_blocks('docs/portable.md', 'sh');
my $script = slurp_file(Idgen::Portable::script());
my $extension = 'CREATE EXTENSION idgen;';
my $databases = 0;

$c->sql('CREATE ROLE owner LOGIN CREATEDB; ALTER DATABASE postgres OWNER TO owner');
$_->sql('CREATE ROLE reader; CREATE ROLE restricted ROLE owner') for $c, $stock;

my $application = <<'SQL';
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), n int,
                     created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED) PARTITION BY RANGE (id);
SELECT idgen_set_partitioning('events', '1 day', ahead => '2 days', retain => '30 days');
CREATE TABLE notes (id bigint PRIMARY KEY DEFAULT idgen_next(), event bigint CHECK (idgen_timestamp(event) > '2020-01-01'));
CREATE INDEX ON notes (idgen_timestamp(id));
CREATE VIEW recent AS SELECT id, idgen_to_text(id), (idgen_parts(id)).* FROM events WHERE idgen_between(id, now() - '1 day'::interval, 'infinity');
CREATE VIEW health AS SELECT state, epoch FROM idgen_status;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY young ON notes TO reader USING (idgen_timestamp(id) > now() - interval '1 day');
GRANT SELECT ON notes TO reader, restricted;
GRANT CREATE ON SCHEMA public TO restricted;
CREATE VIEW hidden AS TABLE notes;
GRANT SELECT ON hidden TO reader;
ALTER VIEW hidden OWNER TO restricted;
INSERT INTO events (n) SELECT generate_series(1, 1000);
INSERT INTO notes (event) SELECT id FROM events;
SQL

# A database is a connection string for its owner.
sub query
{
	my ($database, $sql) = @_;
	return $c->safe_psql('', $sql, connstr => $database);
}

sub new_database
{
	my ($node, $setup) = @_;
	my $name = 'db' . ++$databases;
	my $database = $node->connstr($name) . ' user=owner';

	$node->sql("CREATE DATABASE $name OWNER owner");
	query($database, "GRANT CREATE ON SCHEMA public TO restricted; " . ($setup // q{}));
	return $database;
}

sub contents
{
	my ($database) = @_;
	my ($definitions) = run_command([ qw(pg_dump --schema-only -t events* -t notes -t recent -t health), $database ]);

	$definitions =~ /CREATE POLICY/ or die 'no definitions';
	return [
		grep({ !/^(?:--|\\)/ } split /\n/, $definitions),
		query($database, 'SELECT count(*), md5(string_agg((e, n, r)::text, $$$$ ORDER BY e.id))
		                  FROM events e JOIN notes n ON n.event = e.id JOIN recent r ON r.id = e.id')
	];
}

sub has_moved
{
	my ($source, $target) = @_;

	is_deeply(contents($target), contents($source), 'tables, rows, defaults, views and policies');
	is(query($target, 'SELECT count(*) FROM hidden'), 0, 'a restricted role\'s view still shows no row');
	is(query($target, 'CALL idgen_maintain(); SELECT parent, step, retain, last_run IS NOT NULL, last_error FROM idgen_partitioning'),
		'events|1 day|30 days|t|', 'maintenance follows the partitioning policy');
	return is(query($target, 'WITH new AS (INSERT INTO events DEFAULT VALUES RETURNING id) SELECT min(new.id) > max(e.id) FROM new, events e'),
		't', 'new IDs are above the old');
}

# Returns what the commands wrote to standard error.
sub run_between
{
	my ($source, $target, $commands) = @_;

	local @ENV{qw(SOURCE TARGET)} = ($source, $target);
	return (run_command([ 'sh', '-ec', "cd $directory\n$commands" ]))[1];
}

# The database "postgres" also holds the embedded registry.
my $c_source = $c->connstr('postgres') . ' user=owner';
query($c_source, $application);
my $script_source = new_database($stock, "$script $application");
my $extension_source = new_database($stock, "$extension $application");

my @moves = (
	[ 'C to the plain script', $c_source, $stock, $script ],
	[ 'C to the portable extension', $c_source, $stock, $extension ],
	[ 'the plain script to C', $script_source, $c, $extension ],
	[ 'the portable extension to the plain script', $extension_source, $stock, $script ]);
for my $move (@moves)
{
	my ($name, $source, $node, $setup) = @$move;

	subtest "the manual's commands, from $name" => sub {
		my $target = new_database($node, $setup);

		is(run_between($source, $target, $recipe), '', 'run quietly');
		like(run_between($source, $target, $recipe), qr/already exists/, 'and a second time change nothing');
		has_moved($source, $target);
	};
}

my $plain_restore = 'pg_dump "$SOURCE" | psql -Xq -v ON_ERROR_STOP=1 "$TARGET"';
my $c_application = new_database($c, "$extension $application");
for my $move (
	[ 'C to the portable extension', $c_application, $stock ],
	[ 'the portable extension to C', $extension_source, $c ],
	[ 'the plain script, which it carries along', $script_source, $stock ])
{
	my ($name, $source, $node) = @$move;

	subtest "an unchanged dump, from $name" => sub {
		my $target = new_database($node);

		is(run_between($source, $target, $plain_restore), '', 'loads quietly');
		has_moved($source, $target);
	};
}

subtest "the first release's plain dump, on a server without the extension" => sub {
	my $target = new_database($stock, $script);

	# The stock server has no control file either.
	my $dump = (run_command([qw(gzip -dc test/releases/1.0.0/application.dump.gz)]))[0] =~ s/EXTENSION (?:IF NOT EXISTS )?\Kidgen/missing/gr;
	my (undef, undef, $errors) = $stock->psql('', $dump, connstr => $target, on_error_stop => 0);

	is_deeply([ $errors =~ /ERROR: +(\w+ "\w+")/g ], [ ('extension "missing"') x 2 ], 'only the lines about the extension fail');
	is(query($target, 'SELECT count(*), bool_and(idgen_parts(id)::text = parts AND id < idgen_next()) FROM events'),
		'100|t', 'every row is there, and decodes as it did');
};

subtest 'a dump with another epoch' => sub {
	my $other_script = $script =~ s/1577836800000/1288834974657/gr;
	my $source = new_database($stock, $other_script . 'CREATE TABLE t AS SELECT idgen_next()');
	my $mismatch = qr/value 1288834974657 is out of bounds for sequence "idgen_epoch_ms_must_match_the_dump" \(1577836800000/;

	for my $target (new_database($c, $extension), new_database($stock, $script))
	{
		like(run_between($source, $target, $recipe), $mismatch, 'is refused');
		is(query($target, q{SELECT to_regclass('t')}), '', 'whole');
	}
	like(run_between(new_database($c, $extension), new_database($stock, $other_script), $recipe),
		qr/value 1577836800000 is out of bounds/, "the C edition's dump carries its epoch too");
};

for my $move ([ 'C to the plain script', $c, $c_application, $stock, $script ], [ 'the plain script to C', $stock, $script_source, $c, $extension ])
{
	my ($name, $publisher, $source, $subscriber, $setup) = @$move;

	subtest "logical replication, from $name" => sub {
		my $target = new_database($subscriber, $setup);
		my ($source_as_superuser, $target_as_superuser) = map { s/ user=owner//r } $source, $target;

		is(run_between($source, $target, $recipe =~ s/--use-list/--schema-only $&/r), '', 'the schema loads');
		query($source_as_superuser, 'CREATE PUBLICATION everything FOR ALL TABLES');
		query($target_as_superuser, "CREATE SUBSCRIPTION move CONNECTION \$\$$source_as_superuser\$\$ PUBLICATION everything");
		$subscriber->poll_query_until("db$databases", q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel}) or die 'no sync';
		query($source, 'WITH e AS (INSERT INTO events DEFAULT VALUES RETURNING id) INSERT INTO notes (event) TABLE e');
		$publisher->wait_for_catchup('move');
		query($target_as_superuser, 'DROP SUBSCRIPTION move');
		has_moved($source, $target);
	};
}

done_testing();
