# idgen in each form of installation, for the tests of its removal.  The role "owner" installs it.
package Idgen::Installation;

use strict;
use warnings FATAL => 'all';
use parent 'Idgen::Adoption';

use Exporter qw(import);
use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More ();

our @EXPORT_OK = qw(in_each_form);

# Calls the code with an empty database, for each form.
sub in_each_form
{
	my ($code) = @_;
	my $c = Idgen::Node->create('c');
	my $stock = Idgen::Portable->create_empty('stock');
	my $extension = 'CREATE EXTENSION ' . $c->kind;

	$c->sql('CREATE ROLE owner LOGIN');
	for ([ 'C edition', $c, $extension ], [ 'portable extension', $stock, $extension ], [ 'plain script', $stock, slurp_file($stock->script) ])
	{
		my ($form, $node, $install) = @$_;
		my $template = bless { node => $node, name => 'template0', install => $install }, __PACKAGE__;

		Test::More::subtest($form => $code, $template->copy);
	}
	return;
}

sub copy
{
	my ($self, $sql) = @_;
	return bless $self->SUPER::copy($sql), __PACKAGE__;
}

# The SQL that installs this form.
sub install { return shift->{install}; }

sub is_extension { return shift->{install} =~ /^CREATE EXTENSION/; }

sub kind { return shift->{node}->kind; }

sub dump_text
{
	my ($self, @options) = @_;
	my ($dump, $error) = run_command([ 'pg_dump', @options, $self->{node}->connstr($self->{name}) ]);

	die $error if $error =~ /error/;
	return $dump =~ s/^\\(?:un)?restrict.*//mgr;
}

# Every object that the database did not get from initdb, with its definition and its comment.
sub objects
{
	my ($self) = @_;

	return [ split /\n/, $self->as_superuser(<<'SQL') ];
SET search_path = pg_catalog;
SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
       md5(CASE classid WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid) WHEN 'pg_class'::regclass THEN pg_get_viewdef(objid) END)
FROM (SELECT classid, objid FROM pg_depend UNION SELECT tableoid, oid FROM pg_namespace) o
WHERE objid >= 16384 AND pg_describe_object(classid, objid, 0) !~ 'pg_toast|pg_temp|RI_ConstraintTrigger'
ORDER BY 1
SQL
}

1;
