# What each way of installing idgen starts from, and what it must lead to.
package Route;

use strict;
use warnings FATAL => 'all';

use Carp;
use Exporter qw(import);
use Idgen::Node;
use Idgen::Process;
use Idgen::Util qw(doc_blocks wait_for);
use IPC::Run ();
use HTTP::Tiny;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(output_of unpack_archive bare_postgres check_extension check_portable add_registry check_library check_service);

sub output_of
{
	my @command = @_;

	# Left to itself, IPC::Run would remember where it found a program in an earlier PATH.
	IPC::Run::run([ 'env', @command ], '>', \my $output) or croak "failed: @command";
	chomp $output;
	return $output;
}

sub unpack_archive
{
	my $tree = PostgreSQL::Test::Utils::tempdir();

	system_or_bail('tar', '-xf', $ENV{IDGEN_ARCHIVE}, '-C', $tree, '--strip-components=1');
	return $tree;
}

# The sandbox's PostgreSQL has idgen already.  Puts a copy without it first in
# PATH, and returns the directory that stands for "/".
sub bare_postgres
{
	my ($sandbox, $bindir) = output_of('pg_config', '--bindir') =~ m{^(.+)(/usr/lib/postgresql/\d+/bin)$}
	  or croak "these tests need Debian's PostgreSQL";
	my $root = PostgreSQL::Test::Utils::tempdir();

	system_or_bail('cp', '-a', "$sandbox/.", $root);
	system_or_bail('find', $root, '-name', 'idgen*', '-delete');
	$ENV{PATH} = "$root$bindir:$ENV{PATH}";
	output_of('pg_config', '--pkglibdir') =~ /^\Q$root\E/ or croak 'the copy of PostgreSQL did not relocate';
	return $root;
}

# Preloads the library and runs the manual's first use.  Returns the server.
sub check_extension
{
	my ($root) = @_;
	my $node = Idgen::Node->prepare('installed');

	$node->start;
	like($node->sql((doc_blocks('docs/install.md', 'sql'))[0]), qr/^\d{15,}[|]/, 'an insert takes its key from the default');
	is($node->sql(q{SELECT now() - idgen_timestamp(id) BETWEEN '0' AND '1 min' FROM orders}),
		't', 'a key carries the time of its insert');
	like(slurp_file('/proc/' . $node->keeper_pid . '/maps'), qr{\Q$root\E/\S+/idgen[.]so}, 'the server runs the installed library');
	$node->sql('CREATE DATABASE short');
	is($node->safe_psql('short', 'CREATE EXTENSION idgen53; SELECT idgen_next() < 2 ^ 53'), 't', 'idgen53 makes short IDs');
	return $node;
}

# Installs the portable edition from the files in a directory, as a database's owner.
sub check_portable
{
	my ($node, $directory) = @_;

	$node->sql('CREATE ROLE owner; CREATE DATABASE portable OWNER owner');
	is( $node->safe_psql(
			'portable', "SET ROLE owner;\n\\i $directory/idgen-portable.sql
			SELECT scope, epoch, now() - idgen_timestamp(idgen_next()) < '1 min' FROM idgen_status"),
		'database|' . $node->status('epoch') . '|t',
		"the portable edition makes IDs, with the extension's epoch");
	$node->sql('CREATE DATABASE portable53 OWNER owner');
	is($node->safe_psql('portable53', "SET ROLE owner;\n\\i $directory/idgen53-portable.sql\nSELECT idgen_next() < 2 ^ 53"),
		't', "the portable edition's second script makes short IDs");
	for my $kind (qw(idgen idgen53))
	{
		is(scalar(grep { -s } glob "$directory/extension/$kind\{.control,--?.?.sql}"), 2, "the portable $kind is packed as an extension");
		like(slurp_file("$directory/$kind-pg_tle.sql"), qr/pgtle[.]install_extension[(]'$kind'/, "the portable $kind is packed for pg_tle");
	}
	return ok(scalar(() = glob "$directory/extension/idgen--*--*.sql"), 'the portable extension is packed with its update scripts');
}

# Makes a shared registry from an installed script.  Returns its connection string.
sub add_registry
{
	my ($node, $script) = @_;
	my $epoch = $node->sql('SELECT idgen_timestamp(0)');

	$node->sql('CREATE DATABASE registry');
	$node->safe_psql('registry', slurp_file($script) . "SELECT idgen_registry.init('{7}', epoch => '$epoch')");
	return $node->connstr('registry');
}

sub is_leased_id
{
	my ($node, $id, $name) = @_;

	return is($node->sql("SELECT datacenter, now() - created_at BETWEEN '0' AND '1 min' FROM idgen_parts($id)"),
		'7|t', $name);
}

# Builds a program with the manual's commands, in the caller's pkg-config environment.
sub check_library
{
	my ($node, $registry, $libdir) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my ($commands) = grep { /pkg-config/ } doc_blocks('docs/install.md', 'sh');

	system_or_bail('cp', 'test/systems/packages/app.c', $directory);
	command_ok([ 'sh', '-ec', "cd $directory\n$commands" ], 'a program builds with pkg-config alone');

	like(output_of('readelf', '-d', "$directory/app"), qr/libidgen[.]so[.]1/, 'the dynamically linked program needs the shared library');
	{
		local $ENV{LD_LIBRARY_PATH} = $libdir;
		is_leased_id($node, output_of("$directory/app", $registry), 'the dynamically linked program makes an ID');
	}
	unlike(output_of('readelf', '-d', "$directory/app-static"), qr/libidgen/, 'the statically linked program needs no shared libidgen');
	is_leased_id($node, output_of("$directory/app-static", $registry), 'the statically linked program makes an ID');
	return;
}

# Configures the service through its environment, as the systemd unit does.
sub check_service
{
	my ($node, $registry, $program) = @_;
	my $client = HTTP::Tiny->new(http_proxy => undef, proxy => undef, keep_alive => 0);
	my $service =
	  Idgen::Process->start([$program], environment => { IDGEND_REGISTRY => $registry, IDGEND_LISTEN => '127.0.0.1:0' });
	my $id = eval {
		my $address = wait_for('idgend to listen', sub { ($service->output =~ /listening on (\S+)\n/)[0] });
		wait_for('an ID', sub { ($client->get("http://$address/ids")->{content} =~ /"ids":\["(\d+)"/)[0] });
	} or croak $@, $service->output;

	is($service->finish('TERM'), 0, 'idgend stops cleanly');
	return is_leased_id($node, $id, 'idgend serves an ID from the registry');
}

1;
