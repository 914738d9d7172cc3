# Takes the applications in SCHEMAS along the manual's route: a dry run and idgen_migrate for every serial key, and then
# idgen_partition_table.  Their rows, views and functions must answer as before, and the locking plans must leave the same
# schema.  A refusal is printed and counted; the dry run must foresee it, and it must change nothing.
#
# Each file is loaded as it stands, with a superuser's rights.  The calls are made without them.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Test::More;

my @files = split ' ', $ENV{SCHEMAS} or BAIL_OUT('SCHEMAS must name SQL files, by their absolute paths');
my $serial_keys = q{
	SELECT attrelid::regclass, attname
	FROM pg_attribute JOIN pg_class c ON c.oid = attrelid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
	WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace::regnamespace::text !~ '^idgen'
	  AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) ~ '^nextval') ORDER BY relname, attname};
my $constraint_names = q{
	SELECT conrelid::regclass::text, conname FROM pg_constraint
	WHERE conrelid <> 0 AND connamespace::regnamespace::text !~ '^(idgen_|pg_)' ORDER BY 1, 2};

# The condition that an object is the application's
sub is_own
{
	my ($name, $schema) = @_;
	return "$name !~ '^idgen_' AND ${schema}::regnamespace::text !~ '^(idgen_|pg_|information_schema)'
		AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')";
}

sub relations
{
	my ($db, $kinds) = @_;
	return split /\n/, $db->sql("SELECT oid::regclass FROM pg_class WHERE relkind = ANY ('{$kinds}') AND NOT relispartition AND "
		  . is_own('relname', 'relnamespace') . ' ORDER BY relname');
}

# A query for each view and function, by its name.  An argument is 1, or something as plain of its type.
sub questions
{
	my ($db) = @_;
	my $calls = $db->sql(
		q{SELECT proname, format('SELECT %s(%s)', oid::regproc, (
			SELECT string_agg(format('%L::%s', CASE typcategory WHEN 'N' THEN '1' WHEN 'S' THEN 'a' WHEN 'D' THEN '2022-07-01' END, type::regtype), ', ' ORDER BY n)
			FROM unnest(proargtypes) WITH ORDINALITY a (type, n) JOIN pg_type t ON t.oid = type))
		  FROM pg_proc WHERE prokind = 'f' AND prorettype <> 'trigger'::regtype AND } . is_own('proname', 'pronamespace'));

	return { (map { split /[|]/ } split /\n/, $calls), map { $_ => "TABLE $_" } relations($db, 'v,m') };
}

# The rows of a query, or its error.  An aggregate without ORDER BY may join its values in any order, so the
# words of each row are sorted.
sub answer
{
	my ($db, $query) = @_;
	my $rows = eval { $db->sql("BEGIN; $query; ROLLBACK") } // return $@ =~ /(ERROR: .*)/ ? $1 : die $@;

	return join "\n", sort map { join ' ', sort split /[\s,;|"]+/ } split /\n/, $rows;
}

sub answers
{
	my ($db, $questions) = @_;
	return { map { $_ => answer($db, $questions->{$_}) } keys %$questions };
}

# Makes a call after its dry run, whose messages it adds to the warnings.  Returns false if it is refused.
sub succeeds
{
	my ($db, $call, $warnings) = @_;
	my $dry_run = $call =~ s/[)]$/, dry_run => true)/r;
	my $before = $db->schema;
	my $messages = eval { $db->messages_of($dry_run) };

	if (defined $messages)
	{
		$$warnings .= join '', $messages =~ /(WARNING: .*)/g;
		is_deeply($db->schema, $before, "the dry run of $call changes nothing");
		return is($db->error_of($call), '', "$call succeeds, as its dry run did");
	}

	my $error = $db->error_of($call);

	diag("refused: $call\n" . $error =~ s/^(?:CONTEXT|LOCATION).*//msr =~ s/^psql:\S* //r);
	like($error, qr/55000: cannot (?:migrate|partition)|42809: .* is not partitioned by a range of IDs/, "$call is refused, as its dry run was");
	is_deeply($db->schema, $before, "the refusal of $call changes nothing");
	return 0;
}

# A function whose body is text can break when a column widens, as after ALTER TABLE.  A warning must have named it.
sub answers_as_before
{
	my ($db, $questions, $before, $warnings, $when) = @_;
	my $after = answers($db, $questions);

	for my $name (sort keys %$questions)
	{
		if ($after->{$name} ne $before->{$name} && $after->{$name} =~ /^ERROR/ && $questions->{$name} =~ /^SELECT/)
		{
			diag("$when, function $name fails: $after->{$name}");
			like($warnings, qr/\b\Q$name\E\b/, "a dry run warned of function $name, which fails $when");
			next;
		}
		ok($after->{$name} eq $before->{$name}, "$name answers as before, $when") or diag(substr $after->{$name}, 0, 300);
	}
	return;
}

# Inserts a row like an old one but for its defaults, and rolls that back.  Another unique column may forbid such a row.
sub takes_ids
{
	my ($db, $table, $key) = @_;
	my $columns = $db->sql("SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
		WHERE attrelid = '$table'::regclass AND attnum > 0 AND NOT attisdropped AND NOT atthasdef AND attname <> '$key'");
	my $row = $columns ? "($columns) SELECT $columns FROM $table LIMIT 1" : 'DEFAULT VALUES';
	my $result = answer($db, qq{INSERT INTO $table $row RETURNING idgen_timestamp("$key") > now() - interval '1 minute'});

	return diag("no row can be repeated in table $table: $result") if $result =~ /^$|violates unique constraint/;
	return is($result, 't', "a new row of $table gets an ID");
}

# On PostgreSQL 18, ALTER TABLE gives a partition's NOT NULL constraint its parent's name, and idgen_migrate keeps the name.
sub schema_is_as_planned
{
	my ($db, $planned) = @_;
	my @schemas = map { $_->schema } $db, $planned;
	my $name = qr/ CONSTRAINT \S+(?= NOT NULL)/;
	my @named = map { scalar grep { /$name/ } @$_ } @schemas;
	my %surplus;

	s/$name// for @{ $schemas[0] }, @{ $schemas[1] };
	diag("names of NOT NULL constraints are not compared: $named[0] online, and $named[1] after the plans") if $named[0] || $named[1];
	$surplus{$_}++ for @{ $schemas[0] };
	$surplus{$_}-- for @{ $schemas[1] };
	return is_deeply($schemas[0], $schemas[1], 'the migrated schema is the one that the locking plans leave')
	  || diag(join "\n", map { sprintf '%+d %s', $surplus{$_}, $_ } grep { $surplus{$_} } sort keys %surplus);
}

sub adopt
{
	my ($db, $name) = @_;
	my $planned = $db->copy;
	my @keys = map { [ split /[|]/ ] } split /\n/, $db->sql($serial_keys);
	my @tables = relations($db, 'r,p');
	my $rows = $db->rows(@tables);
	my $questions = questions($db);
	my $before = answers($db, $questions);
	my $constraints = $db->sql($constraint_names);
	my $warnings = '';

	diag("$_ fails from the start: $before->{$_}") for grep { $before->{$_} =~ /^ERROR/ } sort keys %$before;
	my @migrated = grep { succeeds($db, "CALL idgen_migrate('$_->[0]', '$_->[1]')", \$warnings) } @keys;

	is(scalar @migrated, scalar @keys, 'every serial key is migrated');
	is($db->sql($constraint_names), $constraints, 'every constraint keeps its name');
	answers_as_before($db, $questions, $before, $warnings, 'after the migrations');
	is(eval { $planned->run_plan(@$_); '' } // $@, '', "the locking plan of $_->[0] runs") for @migrated;
	schema_is_as_planned($db, $planned);
	is_deeply(answers($planned, $questions), answers($db, $questions), 'views and functions answer as they do after the plans');

	my @partitioned = grep { succeeds($db, "CALL idgen_partition_table('$_->[0]', '1 month', key_column => '$_->[1]')", \$warnings) } @migrated;

	ok(@partitioned, 'at least one table was migrated and partitioned');
	is($db->error_of('CALL idgen_maintain()'), '', 'maintenance succeeds on the adopted schema');
	answers_as_before($db, $questions, $before, $warnings, 'after partitioning');
	is($db->rows(@tables) . $db->leftovers, $rows, 'after the adoption the rows are the same, and every foreign key is valid');
	takes_ids($db, @$_) for @migrated;
	for my $view (relations($db, 'm'))
	{
		is(answer($db, "REFRESH MATERIALIZED VIEW $view; TABLE $view"), answer($planned, "REFRESH MATERIALIZED VIEW $view; TABLE $view"),
			"$view can be refreshed");
	}
	return diag(sprintf '%s: of %d keys, %d migrated and %d partitioned; %d views and functions compared',
		$name, scalar @keys, scalar @migrated, scalar @partitioned, scalar keys %$questions);
}

sub load
{
	my ($node, $file) = @_;

	$node->sql('ALTER ROLE owner SUPERUSER');
	my $db = new_database($node, "\\i $file\nANALYZE");

	$node->sql('ALTER ROLE owner NOSUPERUSER');
	return $db;
}

in_each_edition(
	sub {
		my ($node, $edition) = @_;

		# Published dumps give their objects to this role.
		$node->sql('CREATE ROLE postgres ROLE owner');
		new_database($node);
		for my $file (@files)
		{
			my $name = basename($file) . ", $edition edition";
			my $db = load($node, $file);
			my $refresh = join '', map { "REFRESH MATERIALIZED VIEW $_;" } relations($db, 'm');

			subtest "$name, refreshed" => \&adopt, $db->copy($refresh), "$name, refreshed" if $refresh;
			subtest $name => \&adopt, $db, $name;
		}
	});
done_testing();
