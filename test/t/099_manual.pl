# The manual agrees with the product: its links lead somewhere, the reference has all that is public,
# and each message under troubleshooting is one that idgen gives.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use File::Find;
use Idgen::Node;
use List::Util qw(any uniq);
use PostgreSQL::Test::Utils;
use Test::More;

sub files_under
{
	my ($pattern, @roots) = @_;
	my @files;

	find({ no_chdir => 1, wanted => sub { push @files, $_ if -f && -T && /$pattern/ } }, @roots);
	return @files;
}

sub prose_of
{
	my ($page) = @_;
	return slurp_file($page) =~ s/^```.*?^```$//gmsr;
}

# A heading's anchor is its text in lower case, with hyphens for spaces and no other punctuation.
sub has_anchor
{
	my ($page, $anchor) = @_;
	return grep { lc(s/[^\w -]//gr =~ tr/ /-/r) eq $anchor } prose_of($page) =~ /^#+ (.+)$/gm;
}

sub resolves
{
	my ($link, $page) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path eq '' ? $page : dirname($page) . "/$path";

	return -e $target && (!defined $anchor || has_anchor($target, $anchor));
}

# The text under a heading, up to the next heading.
sub section
{
	my ($text, $heading) = @_;
	return $text =~ /^#+ \Q$heading\E\n(.*?)(?=^#|\z)/ms ? $1 : '';
}

# What is set as code in the first column of each table whose header starts with that word.
sub first_column
{
	my ($text, $header) = @_;
	my @tables = $text =~ /^([|] \Q$header\E [|].*?)^$/gms;
	my @names = sort map { /`([^`]+)`/g } map { /^[|]([^|]*)[|]/gm } @tables;

	return @names;
}

my @tree = split ' ', $ENV{TREE_FILES};

sub check_links
{
	for my $page (files_under(qr/[.]md$/, @tree))
	{
		my @links = grep { !/^https?:/ } (prose_of($page) =~ s/`[^`]*`//gr) =~ /\][(]([^)\s]+)[)]/g;

		is(join(' ', grep { !resolves($_, $page) } @links), '', 'each of the ' . @links . " links in $page leads somewhere");
	}

	my $readme = slurp_file('README.md');
	is(join(' ', grep { $readme !~ /[(]\Q$_\E[)#]/ } glob 'docs/*.md'), '', 'the README links to every page');

	my %cited;
	for my $file (files_under(qr/./, grep { $_ ne 'test' } @tree))
	{
		$cited{$_} = $file for slurp_file($file) =~ m{\b(docs/[\w-]+[.]md(?:#[\w-]+)?)}g;
	}
	ok(%cited, 'messages and comments cite pages of the manual');
	is(join(', ', map { "$_ in $cited{$_}" } grep { !resolves($_, 'README.md') } sort keys %cited),
		'', 'each page and heading that a message or a comment cites exists');

	ok(!resolves($_, 'README.md'), "a link to $_ would be caught") for 'docs/missing.md', 'docs/install.md#missing';
	return;
}

# A file of C or SQL, with adjacent string constants joined and their quotation marks unescaped.
sub source_text
{
	my ($file) = @_;
	return slurp_file($file) =~ s/(['"])[ \t\\]*\n\s*\1//gr =~ s/''/'/gr =~ s/\\"/"/gr;
}

# An ellipsis in a quoted message stands for the code that fills in a value.
sub is_in_source
{
	my ($message, $sources) = @_;
	my $pattern = join '.{0,60}', map { quotemeta } grep { length } split /…/, $message;

	return any { /$pattern/ } @$sources;
}

# Messages are quoted as headings of the third level, and in tables of messages or of details.
sub check_messages
{
	my ($own, $foreign) = split /^## Messages from PostgreSQL and other programs$/m, slurp_file('docs/troubleshooting.md');
	my @messages = ($own =~ /^### (.+)$/gm, map { first_column($own, $_) } qw(Message Detail));
	my @foreign = $foreign =~ /^### (.+)$/gm;
	my @sources = map { source_text($_) } files_under(qr/[.](?:c|sql)$/, qw(src sql));

	note(@foreign . ' messages come from other programs, and are not looked for');
	for my $topic (qw(migration partition consume))
	{
		ok((any { /$topic/ } @messages), "troubleshooting quotes a message that has the word \"$topic\"");
	}
	is(join("\n", grep { !is_in_source($_, \@sources) } @messages), '', 'each of the ' . @messages . ' messages under troubleshooting is in the source');
	ok(!is_in_source('cannot widen table … on a Sunday', \@sources), 'a message that idgen does not give would be caught');
	return;
}

# Installs both editions with both kinds of ID, and both kinds of registry.  Returns a function that
# gives the distinct rows of a query in all those databases.
sub install_everything
{
	my $node = Idgen::Node->create('manual', kind => 'idgen');
	my %installers = (
		short => 'CREATE EXTENSION idgen53',
		portable => '\i build/idgen-portable.sql',
		portable_short => '\i build/idgen53-portable.sql',
		registry => '\i build/idgen-registry.sql');

	$node->next_id;    # by then, "postgres" has the embedded registry
	for my $database (sort keys %installers)
	{
		$node->sql("CREATE DATABASE $database");
		$node->safe_psql($database, $installers{$database});
	}
	return sub {
		my ($query) = @_;
		return uniq sort map { split /\n/, $node->safe_psql($_, $query) } 'postgres', keys %installers;
	};
}

my $OTHER_SCHEMAS = q{'pg_catalog', 'information_schema', 'idgen_internal'};

# A routine's row of the reference starts with its signature, and names the columns that it returns.
sub check_routines
{
	my ($rows_of, $reference) = @_;
	my %documented = map { (split /`/)[1] =~ s/^CALL | ?\[|\]//gr => $_ } $reference =~ /^([|] `[^`]+[)]` [|].*)$/gm;
	my %columns = map { split /[|]/, $_, 2 } $rows_of->(
		qq{SELECT format('%s%s(%s)', nullif(n.nspname, 'public') || '.', p.proname, a.arguments), a.columns
		   FROM pg_proc p
		   JOIN pg_namespace n ON n.oid = p.pronamespace
		   CROSS JOIN LATERAL (
			   SELECT string_agg(name, ', ' ORDER BY place) FILTER (WHERE NOT is_column) AS arguments,
					  string_agg(name, ' ') FILTER (WHERE is_column) AS columns
			   FROM unnest(p.proargnames, p.proargmodes) WITH ORDINALITY u (name, mode, place)
			   CROSS JOIN coalesce(mode IN ('o', 't') AND p.prokind = 'f', false) is_column) a
		   WHERE n.nspname NOT IN ($OTHER_SCHEMAS)
			 AND coalesce(obj_description(p.oid, 'pg_proc'), '') NOT LIKE 'internal%'});
	my @missing;

	$documented{'idgen_read_status()'} &&= section($reference, 'idgen_status');    # it returns that view's columns
	for my $signature (sort keys %columns)
	{
		my $start = $signature =~ s/[)]\z//r;    # an overload may be shown as an optional argument
		my $row = join '', grep { defined } @documented{ grep { /\A\Q$start\E[,)]/ } keys %documented };

		push @missing, $row ? map { "$_ of $signature" } grep { $row !~ /`$_`/ } split ' ', $columns{$signature} : $signature;
	}
	ok(exists $columns{$_}, "the catalogs list $_ as public") for qw{idgen_next() idgen_portable.version() idgen_registry.format_version()};
	is(join('; ', @missing), '', 'the reference has all ' . keys(%columns) . ' public routines, with their arguments and columns');
	is(join('; ', grep { !exists $columns{$_} } sort keys %documented), '', 'each routine in the reference exists, with those arguments');
	return;
}

# Each view has a section of the reference, with a table of its columns.
sub check_views
{
	my ($rows_of, $reference) = @_;
	my @views = $rows_of->(
		qq{SELECT c.oid::regclass, string_agg(a.attname, ' ' ORDER BY a.attname)
		   FROM pg_class c
		   JOIN pg_namespace n ON n.oid = c.relnamespace
		   JOIN pg_attribute a ON a.attrelid = c.oid
		   WHERE c.relkind = 'v'
			 AND n.nspname NOT IN ($OTHER_SCHEMAS)
		   GROUP BY c.oid});

	like("@views", qr/idgen_registry[.]leases.*idgen_status/, 'the catalogs list the views of idgen and of the registry');
	for (@views)
	{
		my ($view, $columns) = split /[|]/;
		is(join(' ', first_column(section($reference, $view), 'Column')), $columns, "the reference has exactly the columns of $view");
	}
	return;
}

# A stage is a label of the enum, or a constant in the view.
sub check_stages
{
	my ($rows_of, $reference) = @_;
	my @stages = $rows_of->(
		q{SELECT enumlabel::text FROM pg_enum WHERE enumtypid = to_regtype('idgen_internal.stage')
		  UNION
		  SELECT found[1] FROM regexp_matches(pg_get_viewdef(to_regclass('idgen_migrations')), $$'(\w+)'::text$$, 'g') found});

	ok(scalar @stages, 'the catalogs list the stages of a migration');
	return is(join(' ', first_column($reference, 'Stage')), "@stages", 'the reference has exactly the stages of a migration');
}

sub check_settings
{
	my ($rows_of, $reference) = @_;
	my @settings = $rows_of->(q{SELECT name FROM pg_settings WHERE name LIKE 'idgen.%'});

	ok(scalar @settings, 'the server lists the settings of idgen');
	return is(join(' ', first_column($reference, 'Setting')), "@settings", 'the reference has exactly the settings of idgen');
}

check_links();
check_messages();

my $rows_of = install_everything();
$_->($rows_of, slurp_file('docs/reference.md')) for \&check_routines, \&check_views, \&check_stages, \&check_settings;

done_testing();
