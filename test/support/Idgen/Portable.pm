# A stock server, without idgen's library, for the portable edition.  The role
# "owner" is no superuser, and owns the database "postgres".
package Idgen::Portable;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Node';

use Carp;
use File::Basename;
use File::Path qw(make_path);
use PostgreSQL::Test::Utils qw(append_to_file run_command slurp_file system_or_bail);

my $installation;

# The plain script: that of a node's kind, or without a node that of the default kind.
sub script
{
	my ($self) = @_;
	return 'build/' . (ref $self ? $self->kind : Idgen::Node::default_kind()) . '-portable.sql';
}

# Returns a running server on which the owner has run the plain script.  The
# options are those of Idgen::Node.
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->create_empty($name, %options);

	$self->as_owner('\i ' . $self->script);
	return $self;
}

# The same without idgen, though CREATE EXTENSION would find the portable edition.
sub create_empty
{
	my ($class, $name, %options) = @_;
	my $self = $class->prepare($name, %options, conf => "shared_preload_libraries = ''\n" . ($options{conf} // ''));

	$self->start;
	$self->sql('CREATE ROLE owner LOGIN CREATEDB; ALTER DATABASE postgres OWNER TO owner');
	return $self;
}

sub new
{
	my ($class, $name) = @_;
	return $class->SUPER::new($name, install_path => $installation //= copy_postgres());
}

sub as_owner
{
	my ($self, $sql, $database) = @_;
	return $self->safe_psql($database // 'postgres', $sql, extra_params => [qw(-U owner)]);
}

# Both editions are the extension "idgen", so this one needs a PostgreSQL of its own.
sub copy_postgres
{
	my $root = PostgreSQL::Test::Utils::tempdir();
	my ($bindir, @linked) = split /\n/, (run_command([qw(pg_config --bindir --pkglibdir --sharedir)]))[0];

	make_path(map { "$root$_" } $bindir, @linked);
	system_or_bail('cp', '-r', "$bindir/.", "$root$bindir");
	system_or_bail('cp', '-rsn', "$_/.", "$root$_") for @linked;
	system_or_bail('find', $root, qw(-type l -name idgen* -delete));
	system_or_bail(qw(make -s install-portable), "DESTDIR=$root");
	if ((run_command([ "$root$bindir/pg_config", '--sharedir' ]))[0] ne "$root$linked[1]")
	{
		relocate("$root$bindir/$_", $linked[1], $root) for qw(postgres pg_config);
	}
	return dirname("$root$bindir");
}

# conda-forge's programs do not look for their files relative to themselves.  Each
# holds the path, padded with zeros, so a longer one can take its place.
sub relocate
{
	my ($file, $sharedir, $root) = @_;
	my $padding = "\0" x length $root;
	my $program = slurp_file($file);

	$program =~ s/\Q$sharedir\E\0$padding/$root$sharedir\0/g or croak "cannot run $file from a copy";
	unlink $file;
	append_to_file($file, $program);
	return chmod 0755, $file;
}

1;
