# Setting up a recipe of examples/clients, and what every recipe must achieve.
package Recipe;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Node;
use Idgen::Project;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_server sql create_tables new_project check_order);

# Starts a server with an empty database "shop".  Its owner, "app", may create
# databases but is no superuser.  Clients find it through libpq's variables.
sub start_server
{
	my $node = Idgen::Node->prepare('server', conf => "log_statement = all\nlisten_addresses = '127.0.0.1'");

	$node->start;
	$node->sql('CREATE ROLE app LOGIN CREATEDB; CREATE DATABASE shop OWNER app');
	@ENV{qw(PGHOST PGPORT PGDATABASE PGUSER)} = ($node->host, $node->port, 'shop', 'app');
	return $node;
}

sub sql
{
	my ($node, $sql) = @_;
	return $node->safe_psql('shop', $sql);
}

# Creates the tables of the recipes that have no schema of their own.
sub create_tables
{
	my ($node) = @_;
	return sql($node, 'CREATE EXTENSION idgen;' . slurp_file('examples/clients/tables.sql'));
}

# Makes a project of a recipe and its test's files.
sub new_project
{
	my ($name) = @_;
	return Idgen::Project->new('examples/clients', 'test/systems/clients')->enter($name);
}

# Checks Ada's order of a lamp and a desk, and the JSON that the recipe made of it.
sub check_order
{
	my ($node, $reply, $orders, $lines, $schema) = @_;
	my $id = sql($node, "SELECT id FROM $orders WHERE customer = 'Ada'");
	my @line_ids = split /\n/, sql($node, "SELECT id FROM $lines WHERE order_id = $id ORDER BY item DESC");
	my $log = slurp_file($node->logfile);

	cmp_ok($id, '>', 2**53, 'the key is too large for a double');
	is(scalar @line_ids, 2, 'both lines refer to it');
	is($reply =~ s/\s//gr, qq({"id":"$id","lines":["$line_ids[0]","$line_ids[1]"]}), 'the JSON has the stored IDs, as text');

	for my $table ($orders, $lines)
	{
		is( sql($node,
				"SELECT data_type, column_default FROM information_schema.columns
				 WHERE table_name = '$table' AND column_name = 'id'"),
			'bigint|' . ($schema // '') . 'idgen_next()',
			"the database makes the keys of $table");
		ok($log =~ /INSERT INTO (?:"public"[.])?"?$table\b.*\s+RETURNING (?:\S*\bid\b|[*])/i, 'and returns them from the insert');
	}
	is( sql($node,
			"SELECT atttypid::regtype, confrelid::regclass
			 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
			 WHERE conrelid = '$lines'::regclass AND contype = 'f' AND conparentid = 0"),
		"bigint|$orders",
		'the foreign key has 64 bits');
	return;
}

1;
