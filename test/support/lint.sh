#!/usr/bin/env bash
# Usage: lint.sh COMPILER-FLAG...
set -euo pipefail

files() {
	find .ci packaging src test -type f \( "$@" \) -print0
}

# The Python module needs Python's headers, so "make lint-bindings" compiles it.
c_files() {
	find "$@" -name '*.c' ! -path 'src/python/*' -print0
}

shared_numbers=$(find test/t -name '*.pl' -printf '%f\n' | sort | uniq --check-chars=3 --all-repeated)
if [[ -n $shared_numbers ]]; then
	printf 'These tests share a number:\n%s\n' "$shared_numbers" >&2
	exit 1
fi

files -name '*.[ch]' | xargs -0 clang-format --dry-run -Werror
files -name '*.sh' -o -name run | xargs -0 shellcheck -x
files -name '*.p[lm]' | xargs -0 -P "$(nproc)" -n 32 perlcritic --quiet --profile .perlcriticrc
c_files src | xargs -0 -P "$(nproc)" -n 8 gcc -fsyntax-only -Werror -Wall -Wextra \
	-Wno-unused-parameter -Wshadow -Wmissing-prototypes -Wdeclaration-after-statement "$@"
c_files packaging src test | xargs -0 -P "$(nproc)" -I {} clang-tidy --quiet {} -- "$@" 2>&1 |
	sed '/ warnings* generated\.$/d'
echo "lint: clean"
