# Migrates every serial key of the schemas in SCHEMAS, online and by the plan, and compares the results.  Then it
# partitions each table.  A refusal is printed and counted, and must leave the schema as it was.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my @files = split ' ', $ENV{SCHEMAS} or BAIL_OUT('SCHEMAS must name SQL files, by their absolute paths');
my $keys = q{
	SELECT attrelid::regclass, attname
	FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace::regnamespace::text !~ '^idgen'
	  AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) ~ '^nextval') ORDER BY relname, attname};

sub is_refused
{
	my ($db, $call) = @_;
	my $before = $db->schema;
	my $error = $db->error_of($call) or return 0;

	diag("$call\n" . $error =~ s/^(?:HINT|CONTEXT).*//msr);
	like($error, qr/55000: cannot (?:migrate|partition)|42809: .* is not partitioned by a range of IDs/, "$call is refused");
	is_deeply($db->schema, $before, 'and changes nothing');
	return 1;
}

sub adopt
{
	my ($node, $file) = @_;
	my $db = new_database($node, "\\i $file");
	my $planned = $db->copy;
	my @keys = map { [ split /[|]/ ] } split /\n/, $db->sql($keys);
	my $rows = $db->rows(map { $_->[0] } @keys);
	my @migrated = grep { !is_refused($db, "CALL idgen_migrate('$_->[0]', '$_->[1]')") } @keys;

	$planned->run_plan(@$_) for @migrated;
	is_deeply($db->schema, $planned->schema, 'the schema is the one that the plans leave');

	my @partitioned = grep { !is_refused($db, "CALL idgen_partition_table('$_->[0]', '1 month', key_column => '$_->[1]')") } @migrated;
	is($db->rows(map { $_->[0] } @keys) . $db->leftovers, $rows, 'the rows are the same, and every foreign key is valid');
	diag(sprintf '%s: of %d keys, %d migrated and %d partitioned', $file, scalar @keys, scalar @migrated, scalar @partitioned);
	return ok(@partitioned, 'some table went the whole way');
}

in_each_edition(
	sub {
		my ($node) = @_;
		adopt($node, $_) for @files;
	});
done_testing();
