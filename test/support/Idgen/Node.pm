# A test server with idgen, and the faults that can be done to it.
package Idgen::Node;

use strict;
use warnings FATAL => 'all';
use parent 'PostgreSQL::Test::Cluster';

use Idgen::Clock;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils qw(run_command slurp_file);

# Returns a running server that has the extension.  Options:
#   conf        more lines for postgresql.conf
#   registries  Idgen::Registry objects or connection strings, home first
#   fake_clock  allow set_clock
#   kind        idgen or idgen53; by default IDGEN_KIND, or else idgen
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->prepare($name, %options);

	$self->start;
	$self->sql('CREATE EXTENSION ' . $self->kind);
	return $self;
}

# The same, but not started.
sub prepare
{
	my ($class, $name, %options) = @_;
	my $self = $class->new($name);

	$self->{kind} = $options{kind};
	$self->{clock} = Idgen::Clock->new if $options{fake_clock};
	$self->init(allows_streaming => 'logical', extra => $options{initdb} // []);
	$self->append_conf(
		'postgresql.conf', join "\n",
		q{shared_preload_libraries = 'idgen'},
		'shared_buffers = 16MB',
		'max_connections = 40',
		'log_statement = none',
		'restart_after_crash = on',
		q{timezone = 'UTC'},
		$options{conf} // '');
	$self->write_registries(@{ $options{registries} }) if $options{registries};
	return $self;
}

# A stopped copy from a base backup; with has_streaming, a standby.
sub copy
{
	my ($self, $name, %options) = @_;
	my $copy = ref($self)->new($name);

	$copy->{kind} = $self->{kind};
	$copy->{clock} = Idgen::Clock->new if $self->{clock};
	$self->backup($name);
	$copy->init_from_backup($self, $name, %options);
	return $copy;
}

sub default_kind { return $ENV{IDGEN_KIND} // 'idgen'; }

sub kind
{
	my ($self) = @_;
	return $self->{kind} // default_kind();
}

sub ids_per_ms
{
	my ($self) = @_;
	return $self->kind eq 'idgen53' ? 1 << 12 : 1 << 22;
}

sub start
{
	my ($self, @options) = @_;

	local %ENV = (%ENV, $self->{clock} ? $self->{clock}->environment : ());
	return $self->SUPER::start(@options);
}

sub restart
{
	my ($self) = @_;

	$self->stop;
	return $self->start;
}

sub write_registries
{
	my ($self, @registries) = @_;
	my $list = join '; ', map { ref ? $_->conninfo : $_ } @registries;

	$list =~ s/(['\\])/$1$1/g;
	$self->append_conf('postgresql.conf', "idgen.registry = '$list'");
	return;
}

sub sql
{
	my ($self, $sql, @options) = @_;
	return $self->safe_psql('postgres', $sql, @options);
}

# The error that the SQL raises, with its SQLSTATE, detail and hint; or ''.
sub error_of
{
	my ($self, $sql, $database) = @_;
	my ($failed, undef, $error) =
	  $self->psql($database // 'postgres', "\\set VERBOSITY verbose\n$sql");

	return $failed ? $error : '';
}

sub wait_until
{
	my ($self, $condition) = @_;

	# Not through standard input, which breaks if psql fails to connect first.
	return wait_for($condition,
		sub { (run_command([ qw(psql -XAtc), "SELECT $condition", $self->connstr('postgres') ]))[0] eq 't' });
}

sub ids
{
	my ($self, $count) = @_;
	return split /\n/, $self->sql("SELECT idgen_next() FROM generate_series(1, $count)");
}

sub next_id
{
	my ($self) = @_;
	return $self->sql('SELECT idgen_next()');
}

sub status
{
	my ($self, $columns) = @_;
	return $self->sql("SELECT $columns FROM idgen_status");
}

sub wait_for_status
{
	my ($self, $condition) = @_;
	return $self->wait_until("$condition FROM idgen_status");
}

sub log_size
{
	my ($self) = @_;
	return -s $self->logfile;
}

sub count_in_log
{
	my ($self, $pattern, $offset) = @_;
	my @matches = slurp_file($self->logfile, $offset) =~ /$pattern/g;

	return scalar @matches;
}

sub set_clock
{
	my ($self, $time) = @_;
	return $self->{clock}->set($time);
}

sub is_running
{
	my ($self) = @_;
	return defined $self->{_pid};
}

sub keeper_pid
{
	my ($self) = @_;

	return wait_for(
		'the lease keeper',
		sub {
			$self->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'idgen lease keeper'});
		});
}

# Stops every process of the server, as a suspended machine would.
sub freeze
{
	my ($self) = @_;

	kill 'STOP', $self->{_pid};
	wait_for('the postmaster to stop', sub { process_state($self->{_pid}) eq 'T' });
	$self->{frozen} = [ $self->{_pid}, split ' ', (run_command([ 'pgrep', '-P', $self->{_pid} ]))[0] ];
	kill 'STOP', @{ $self->{frozen} };
	return;
}

sub thaw
{
	my ($self) = @_;

	kill 'CONT', @{ delete $self->{frozen} // [] };
	return;
}

# Kills every process at once, as a power cut would.
sub crash
{
	my ($self) = @_;

	$self->freeze;
	my @processes = @{ delete $self->{frozen} };
	kill 'KILL', @processes;
	wait_for('the server to die', sub { !grep { process_is_alive($_) } @processes });

	# Until init reaps the postmaster, its lock files would look valid.
	unlink $self->data_dir . '/postmaster.pid', $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	$self->{_pid} = undef;
	return;
}

sub teardown_node
{
	my ($self, @options) = @_;

	$self->thaw;
	return $self->SUPER::teardown_node(@options);
}

sub process_state
{
	my ($pid) = @_;
	my $stat = eval { slurp_file("/proc/$pid/stat") } // '';

	return $stat =~ /[)] (\w) / ? $1 : '';
}

sub process_is_alive
{
	my ($pid) = @_;
	return process_state($pid) !~ /^[ZX]?$/;
}

1;
