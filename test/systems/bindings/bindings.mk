# The Python, Go and Java libraries: their linters, tests and benchmark.

BINDING_TOOLS = python>=3.11 pip setuptools gunicorn>=25.1 go-nocgo openjdk>=22
BINDING_LINTERS = ruff mypy staticcheck biome

# The descriptions of Debian's Maven plugins import one from junit5.
BINDING_PACKAGES = $(TAP_PACKAGES) openssl maven junit5 libmaven-compiler-plugin-java libmaven-install-plugin-java \
	libmaven-jar-plugin-java libmaven-resources-plugin-java

BINDING_TESTS = $(wildcard test/systems/bindings/*.pl)

test-bindings: ## install and test the Python, Go and Java libraries; needs micromamba
	@$(NEED) $(BINDING_PACKAGES)
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' \
		$(SANDBOX) "lib build/fake_clock.so" test/support/run-tests.pl $(BINDING_TESTS)

bench-bindings: ## measure those libraries against random UUIDs; needs micromamba
	@$(NEED) $(BINDING_PACKAGES) golang-github-google-uuid-dev
	@rm -f build/results/bindings.tsv
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' $(SANDBOX) lib perl src/bench/bindings/bindings.pl

lint-bindings: ## lint the code in Python, Go, Java, JavaScript and Ruby; needs micromamba
	@$(NEED) $(LINT_PACKAGES) checkstyle golang-github-google-uuid-dev rubocop
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS) $(BINDING_LINTERS)' test/systems/bindings/lint.sh

lint: lint-bindings

# Unless only some benchmarks were asked for
ifeq ($(origin BENCHMARKS),file)
bench: bench-bindings
endif

.PHONY: test-bindings bench-bindings lint-bindings
