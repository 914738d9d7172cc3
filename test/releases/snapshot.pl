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
use Idgen::Registry;
use PostgreSQL::Test::Utils;

my $directory = "results/$ARGV[0]";
my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $node = Idgen::Node->create('node', registries => [$registry]);

# Older versions of psql do not know \restrict.  No host name is kept.
sub keep_dump
{
	my ($name, $connection) = @_;
	my ($dump) = run_command([ qw(pg_dump --no-owner), $connection ]);

	return append_to_file("$directory/$name.dump", "$dump\n" =~ s/^\\(?:un)?restrict .*\n//gmr);
}

$node->sql(<<'SQL');
CREATE TABLE recent (id bigint PRIMARY KEY DEFAULT idgen_next(),
                     created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
CREATE INDEX ON recent (idgen_timestamp(id));
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), parts text) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('events', '1 month', now(), now() + interval '1 day');
INSERT INTO events SELECT id, idgen_parts(id) FROM unnest(idgen_next_batch(100)) id;
CREATE TABLE readings (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
CREATE TABLE readings_default PARTITION OF readings DEFAULT;
SELECT idgen_create_partitions('readings', '1 year', '2021-01-01', '2022-01-01');
SELECT idgen_set_partitioning('readings', '1 year', '1 day', '2 years', 'Europe/Berlin', detach => true);
INSERT INTO readings VALUES (idgen_bound('2021-06-01')), (DEFAULT);
SQL
$node->crash;
$registry->operate(q{UPDATE idgen_registry.workers SET host = 'server1' WHERE host IS NOT NULL});

make_path($directory);
keep_dump('registry', $registry->connstr('registry'));
$node->start;
keep_dump('application', $node->connstr('postgres'));
copy($_, $directory) or die "could not copy $_: $!" for grep { !/--.*--/ } glob 'build/idgen*--*.sql';
copy($_, "$directory/portable-" . basename($_)) or die "could not copy $_: $!" for grep { !/--.*--/ } glob 'build/portable/idgen--*.sql';
copy('build/idgen-portable.sql', $directory) or die "could not copy the portable script: $!";
system_or_bail(qw(gzip -9n), glob "$directory/*");
