# The manual's links lead somewhere, as do the product's references to its pages.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use File::Find;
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

my @tree = split ' ', $ENV{TREE_FILES};
my @pages = files_under(qr/[.]md$/, @tree);

for my $page (@pages)
{
	my @links = grep { !/^https?:/ } (prose_of($page) =~ s/`[^`]*`//gr) =~ /\][(]([^)\s]+)[)]/g;

	is(join(' ', grep { !resolves($_, $page) } @links), '', "$page: " . @links . ' links');
}

my $readme = slurp_file('README.md');
is(join(' ', grep { $readme !~ /[(]\Q$_\E[)#]/ } glob 'docs/*.md'), '', 'the README links to every page');

my %cited;
for my $file (files_under(qr/./, grep { $_ ne 'test' } @tree))
{
	$cited{$_} = $file for slurp_file($file) =~ m{\b(docs/[\w-]+[.]md(?:#[\w-]+)?)}g;
}
ok(%cited, 'messages and comments cite pages');
is(join(', ', map { "$_ in $cited{$_}" } grep { !resolves($_, 'README.md') } sort keys %cited), '', 'and each is there');

ok(!resolves($_, 'README.md'), "$_ would be caught") for 'docs/missing.md', 'docs/install.md#missing';

done_testing();
