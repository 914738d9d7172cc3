#!/usr/bin/env bash
# Lints the Python, Go, Java and TypeScript libraries, and the tests that are written in
# those languages, JavaScript or Ruby.  The linters that Debian lacks are in
# IDGEN_TOOLS.
set -euo pipefail

scratch=$(mktemp -d -t idgen-lint.XXXXXX)
trap 'wait; rm -rf "$scratch"' EXIT
export PATH=$IDGEN_TOOLS/bin:$PATH
tests=(examples test/bench/bindings test/systems/applications test/systems/bindings test/systems/clients)

# For the linters that report a finding and still succeed
fail_on_output() {
	if grep .; then return 1; fi
}

lint_python() {
	local config=(--no-cache --config src/python/pyproject.toml)
	local flags=(-std=gnu11 -Isrc/lib -isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')")

	ruff check --quiet "${config[@]}" src/python "${tests[@]}"
	ruff format --quiet --diff "${config[@]}" src/python "${tests[@]}"
	mypy --config-file src/python/pyproject.toml --cache-dir "$scratch/mypy" --no-error-summary \
		src/python/idgen test/systems/bindings/python test/bench/bindings
	gcc -fsyntax-only -Werror -Wall -Wextra -Wno-unused-parameter -Wshadow -Wmissing-prototypes \
		-Wdeclaration-after-statement "${flags[@]}" src/python/*.c
	clang-tidy --quiet src/python/*.c -- "${flags[@]}" 2>&1 | sed '/ warnings* generated\.$/d'
}

# The header is taken from the checkout, and nothing is linked.
lint_go() {
	local module
	printf 'Name: idgen\nDescription:\nVersion:\nCflags: -I%s\n' "$PWD/src/lib" >"$scratch/idgen.pc"
	export CC=gcc CGO_ENABLED=1 GOPROXY=off GOTOOLCHAIN=local PKG_CONFIG_PATH=$scratch

	gofmt -d src/go "${tests[@]}" | fail_on_output
	for module in src/go test/systems/bindings/go test/bench/bindings; do
		(cd "$module" && go vet . && staticcheck .)
	done
}

lint_java() {
	local sources
	mapfile -t sources < <(find src/java test/systems/bindings test/bench/bindings -name '*.java')

	javac --release 22 -Xlint:all -Xdoclint:all,-missing -Werror -d "$scratch/classes" "${sources[@]}"
	checkstyle -c /usr/share/checkstyle/google_checks.xml src/java/src "${tests[@]}" 2>&1 |
		sed -E '/^(Starting audit|Audit done)/d' | fail_on_output
}

# Debian's RuboCop needs Debian's Ruby, whichever comes first on the path.
lint_ruby() {
	/usr/bin/ruby /usr/bin/rubocop --force-default-config --cache false --only Lint,Security --format quiet {examples,test/systems}/clients test/systems/applications
}

# Go's linters take as long as all the others.
lint_go &
go_job=$!
lint_python
lint_java
lint_ruby
biome ci --error-on-warnings --indent-style=space --line-width=120 --colors=off src/js examples/clients test/systems/{applications,clients,npm}
wait "$go_job"
echo "lint-bindings: clean"
