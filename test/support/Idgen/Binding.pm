# Installs the Python, Go or Java library as docs/languages.md says, from a copy of its source.
package Idgen::Binding;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Project;
use Idgen::Util qw(doc_blocks);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(install_python install_go install_java);

my $PAGE = 'docs/languages.md';
my $home;

# Installs libidgen into a new home directory, and puts the tools on the path.
sub prepare
{
	return if $home;
	$home = Idgen::Project->new;
	my $path = $home->path;

	system_or_bail('make', '-s', 'CC=gcc', 'install-libidgen', "PREFIX=$path");
	@ENV{qw(HOME IDGEN PKG_CONFIG_PATH LD_LIBRARY_PATH PATH)} =
	  ($path, "$path/source", "$path/lib/pkgconfig", "$path/lib", "$ENV{IDGEN_TOOLS}/bin:$ENV{PATH}");
	return;
}

# Runs the page's commands and example, which needs REGISTRIES, and returns its
# output.  The source is then removed, unless the language builds from it.
sub follow_page
{
	my ($language, $tool, $setup) = @_;
	my $project = Idgen::Project->new("examples/library/$language");

	system_or_bail('sh', '-ec', "mkdir -p \$IDGEN/src; cp -r src/$language \$IDGEN/src");
	my $output = $project->run(join "\n", $setup, grep { /^\Q$tool\E /m } doc_blocks($PAGE, 'sh'));
	$project->run("rm -r \$IDGEN/src/$language") if $language ne 'go';
	return $output;
}

# pip builds with the setuptools that is at hand, so that it needs no index.
sub install_python
{
	prepare();
	$home->run('python3 -m venv --system-site-packages --without-pip venv');
	@ENV{qw(PATH PIP_NO_INDEX PIP_NO_BUILD_ISOLATION PIP_QUIET)} = ($home->path('venv/bin') . ":$ENV{PATH}", 1, 0, 1);
	return follow_page('python', 'python3', '');
}

sub install_go
{
	prepare();
	@ENV{qw(CC CGO_ENABLED GOPROXY GOTOOLCHAIN)} = qw(gcc 1 off local);
	return follow_page('go', 'go', 'go mod init example 2>/dev/null');
}

# Maven works offline, with Debian's copies of its plugins.
sub install_java
{
	prepare();
	$home->add('.m2/settings.xml', '<settings><offline>true</offline></settings>');
	$home->run('cp -rs /usr/share/maven-repo .m2/repository');
	@ENV{qw(JAVA_HOME MAVEN_OPTS)} = ("$ENV{IDGEN_TOOLS}/lib/jvm", "-Duser.home=$ENV{HOME} -XX:TieredStopAtLevel=1");

	my $output = follow_page('java', 'mvn', '');
	$ENV{CLASSPATH} = join ':', '.', glob "$ENV{HOME}/.m2/repository/idgen/idgen/*/*.jar";
	return $output;
}

1;
