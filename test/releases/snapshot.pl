# Usage: snapshot.pl VERSION
#
# Keeps what this release installs and stores, for 073_releases.pl to open in
# every later one.
use strict;
use warnings FATAL => 'all';

use File::Basename;
use File::Copy qw(copy);
use File::Path qw(make_path);
use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use PostgreSQL::Test::Utils;

# This comes first, because the test modules send later errors to a log.
BEGIN
{
	die "test/releases/$ARGV[0] exists, and a release's snapshot is never taken again\n" if -e "test/releases/$ARGV[0]";
}

my $directory = "results/$ARGV[0]";
my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node', registries => [$registry]);
my $application = slurp_file('test/releases/application.sql');

# Older versions of psql do not know \restrict.  No host name is kept.
sub keep_dump
{
	my ($name, $connection) = @_;
	my ($dump, $error) = run_command([ qw(pg_dump --no-owner), $connection ]);

	$dump =~ /PostgreSQL database dump complete/ or die "could not dump $name: $error";
	return append_to_file("$directory/$name.dump", "$dump\n" =~ s/^\\(?:un)?restrict .*\n//gmr);
}

sub keep_application
{
	my ($name, $server) = @_;

	$server->sql($application);
	return keep_dump($name, $server->connstr('postgres'));
}

# Keeps the scripts that install, and not those that update.
sub keep_scripts
{
	my ($pattern, $prefix) = @_;
	my @scripts = grep { !/--.*--/ } glob $pattern or die "no script matches $pattern";

	copy($_, "$directory/$prefix" . basename($_)) or die "could not copy $_: $!" for @scripts;
	return;
}

make_path($directory);
keep_application('application', $node);
keep_application('application53', Idgen::Node->create('node53', kind => 'idgen53'));
keep_application('portable-application', Idgen::Portable->create('portable'));
keep_application('portable-application53', Idgen::Portable->create('portable53', kind => 'idgen53'));

# The crash leaves a lease in the registry.
$node->crash;
$registry->operate(q{UPDATE idgen_registry.workers SET host = 'server1' WHERE host IS NOT NULL});
keep_dump('registry', $registry->connstr('registry'));

keep_scripts('build/idgen*--*.sql', '');
keep_scripts('build/portable/idgen*--*.sql', 'portable-');
keep_scripts('build/idgen*-portable.sql', '');
system_or_bail(qw(gzip -9n), glob "$directory/*");
