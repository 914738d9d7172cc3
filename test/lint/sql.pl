# Checks the files of sql_files.txt for width, and their routines and DO blocks with plpgsql_check,
# in both editions.  A statement that is built at run time is not checked.
use strict;
use warnings FATAL => 'all';

use Encode qw(decode_utf8);
use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $max_columns = 100;
my $mistakes = 'test/lint/mistakes.sql';

# Warnings that cannot be avoided, each with its reason.  They are printed, and do not fail.
my @excuses = (
	[ qr/(?:citus|timescaledb)_\w+: .*(?:does not exist|unused|never read)/, 'it reads the catalog of an extension that is not installed' ],
	[ qr/take_step: .*result of dynamic SQL/, 'it calls the step function that it is given' ],
	[ qr/take_step: .*composite OUT variable/, 'it returns the job beside the time since which it is blocked' ]);

sub listed_files
{
	my @files;

	for my $pattern (grep { /^[^#]/ } split /\n/, slurp_file('test/lint/sql_files.txt'))
	{
		my @matches = grep { -f } glob $pattern or die "no file matches $pattern";

		push @files, @matches;
	}
	return @files;
}

sub width_faults
{
	my ($file) = @_;
	my @lines = split /\n/, decode_utf8(slurp_file($file));

	return map { "$file:$_: a tab, or over $max_columns columns" }
	  grep { length $lines[ $_ - 1 ] > $max_columns || $lines[ $_ - 1 ] =~ /\t/ } 1 .. @lines;
}

# The SQL that prints the faults of the routines that have this name.
sub routine_check
{
	my ($place, $name) = @_;

	return <<"SQL";
SELECT '$place: $name: ' || CASE WHEN p.oid IS NULL THEN 'not installed' ELSE f.fault END
FROM (SELECT) one
LEFT JOIN pg_proc p ON p.pronamespace::regnamespace || '.' || p.proname = '$name'
LEFT JOIN lint.faults(p.oid) f (fault) ON true
WHERE p.oid IS NULL OR f.fault IS NOT NULL;
SQL
}

# Writes in the values that the build gives to @NAME@ for 64-bit IDs.
sub with_constants
{
	my ($source) = @_;
	my %constants = (extschema => 'public', slurp_file('sql/layout.txt') =~ /^([A-Z_]+) +(\S+)/mg);

	return $source =~ s{\@(\w+)\@}{$constants{$1} // $&}ger;
}

sub code_faults
{
	my ($node, $file) = @_;
	my $source = with_constants(slurp_file($file));
	my $routine = qr/CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE)\s+(?<name>[\w.]+)/;
	my $block = qr/DO\s+(?<body>(?<quote>\$\w*\$).*?\k<quote>)/s;
	my $checks = '';

	while ($source =~ /^(?:$routine|$block)/mg)
	{
		my ($name, $body, $offset) = ($+{name} // 'lint.do_block', $+{body}, $-[0]);
		my $line = 1 + substr($source, 0, $offset) =~ tr/\n//;

		$checks .= "CREATE OR REPLACE PROCEDURE $name() LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body;\n" if $body;
		$checks .= routine_check("$file:$line", $name);
	}
	return split /\n/, $node->sql($checks);
}

sub is_excused
{
	my ($fault) = @_;
	my ($excuse) = grep { $fault =~ $_->[0] } @excuses;

	diag("excused, since $excuse->[1]: $fault") if $excuse;
	return $excuse;
}

sub has_no_faults
{
	my ($name, @faults) = @_;
	return ok(!@faults, $name) || diag(join "\n", @faults);
}

my @files = listed_files();
my %editions = (C => Idgen::Node->create('c'), portable => Idgen::Portable->create('portable'));

has_no_faults("$_ fits in $max_columns columns", width_faults($_)) for @files;
is_deeply([ width_faults($mistakes) ], ["$mistakes:2: a tab, or over $max_columns columns"], 'a planted wide line is found');

for my $edition (sort keys %editions)
{
	my $node = $editions{$edition};
	my $other_edition = $edition eq 'C' ? 'sql/portable/' : 'sql/extension/';

	$node->sql(slurp_file('test/lint/checker.sql'));
	has_no_faults("$_ has no error or warning in the $edition edition", grep { !is_excused($_) } code_faults($node, $_))
	  for grep { !/^$other_edition/ } @files;

	$node->sql("SET check_function_bodies = off;\n" . slurp_file($mistakes));
	my $found = join "\n", code_faults($node, $mistakes);
	like($found, qr/lint[.]$_->[0]: .*$_->[1]/, "the mistake in $_->[0] is found in the $edition edition")
	  for [ wrong_column => 'missing' ], [ unused_variable => 'warning: unused' ], [ wrong_trigger => 'missing' ],
	  [ wrong_polymorphic => 'missing' ], [ wrong_path => 'idgen_next' ], [ do_block => 'missing' ];
}

done_testing();
