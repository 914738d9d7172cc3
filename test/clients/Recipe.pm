# Setting up a recipe of docs/clients.md, and what every recipe must achieve.
package Recipe;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter qw(import);
use File::Basename;
use File::Path qw(make_path);
use Idgen::Node;
use Idgen::Util qw(doc_blocks);
use IPC::Run ();
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_server write_project run_client check_order);

# Clients find it through libpq's variables.
sub start_server
{
	my $node = Idgen::Node->create('server', conf => 'log_statement = all');

	@ENV{qw(PGHOST PGPORT PGDATABASE PGUSER)} = ($node->host, $node->port, 'postgres', $node->sql('SELECT user'));
	return $node;
}

# Makes a directory with a driver, and the page's blocks that open with a comment naming these files.
sub write_project
{
	my ($driver, $language, @files) = @_;
	my $project = PostgreSQL::Test::Utils::tempdir();

	system_or_bail('cp', "test/clients/$driver", $project);
	for my $file (@files)
	{
		my ($code) = grep { /\A\S+ \Q$file\E\n/ } doc_blocks('docs/clients.md', $language);

		croak "the page has no $file" unless $code;
		make_path(dirname("$project/$file"));
		append_to_file("$project/$file", $code);
	}
	return $project;
}

# A driver has Ada order a lamp and a desk, and prints a JSON object with the
# client's "version" and the recipe's own JSON as "reply".
sub run_client
{
	my @command = @_;
	my $succeeded = IPC::Run::run(\@command, '>', \my $output, '2>', \my $errors);

	diag($errors) if $errors;
	croak "failed: @command" unless $succeeded;
	my $report = decode_json($output);
	diag($report->{version});
	return $report;
}

sub check_order
{
	my ($node, $reply, $orders, $lines) = @_;
	my $id = $node->sql("SELECT id FROM $orders WHERE customer = 'Ada'");
	my @line_ids = split /\n/, $node->sql("SELECT id FROM $lines WHERE order_id = $id ORDER BY item DESC");
	my $log = slurp_file($node->logfile);

	cmp_ok($id, '>', 2**53, 'the key is too large for a double');
	is(scalar @line_ids, 2, 'both lines refer to it');
	is($reply =~ s/\s//gr, qq({"id":"$id","lines":["$line_ids[0]","$line_ids[1]"]}), 'the JSON has the stored IDs, as text');

	for my $table ($orders, $lines)
	{
		is( $node->sql(
				"SELECT data_type, column_default FROM information_schema.columns
				 WHERE table_name = '$table' AND column_name = 'id'"),
			'bigint|idgen_next()',
			"the database makes the keys of $table");
		like($log, qr/INSERT INTO "?$table\b.* RETURNING \S*\bid\b/, 'and returns them from the insert');
	}
	is( $node->sql(
			"SELECT atttypid::regtype, confrelid::regclass
			 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
			 WHERE conrelid = '$lines'::regclass AND contype = 'f'"),
		"bigint|$orders",
		'the foreign key has 64 bits');
	return;
}

1;
