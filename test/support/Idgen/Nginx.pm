# One nginx worker, on a free loopback port.
package Idgen::Nginx;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Process';

use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file);

# Takes the inside of the http block; its "listen" line is replaced.
sub start
{
	my ($class, $http) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my $paths = join '', map { "${_}_temp_path $directory;\n" } qw(client_body proxy fastcgi uwsgi scgi);

	$http =~ s/listen [^;]*;/listen 127.0.0.1:$port;/;
	append_to_file("$directory/nginx.conf",
		"daemon off; master_process off; pid $directory/pid; events {}\nhttp { access_log off;\n$paths$http }\n");

	my $self = $class->SUPER::start([ 'nginx', '-e', 'stderr', '-c', "$directory/nginx.conf" ]);
	wait_for('nginx', sub { -s "$directory/pid" });
	$self->{url} = "http://127.0.0.1:$port";
	return $self;
}

1;
