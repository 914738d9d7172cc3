# PgBouncer in transaction mode, on a Unix socket.
package Idgen::PgBouncer;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Process;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils qw(append_to_file);

our @EXPORT_OK = qw(start_pgbouncer);

# Returns its Idgen::Process, once it listens.  Options:
#   directory, port  of its socket
#   user             whom it admits
#   database         its line under [databases]
#   setting          one more line under [pgbouncer]
sub start_pgbouncer
{
	my (%options) = @_;
	my ($directory, $port) = @options{qw(directory port)};

	append_to_file("$directory/users", qq{"$options{user}" ""\n});
	append_to_file(
		"$directory/pgbouncer.ini", join "\n",
		'[databases]', $options{database},
		'[pgbouncer]', "unix_socket_dir = $directory", "listen_port = $port", 'pool_mode = transaction',
		$options{setting}, 'auth_type = trust', "auth_file = $directory/users", '');
	my $process = Idgen::Process->start([ 'pgbouncer', "$directory/pgbouncer.ini" ]);

	wait_for('PgBouncer', sub { -S "$directory/.s.PGSQL.$port" });
	return $process;
}

1;
