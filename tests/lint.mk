# Formatting and static checks, over all code.

LINT_PACKAGES := $(BUILD_PACKAGES) libcmocka-dev $(LINTER_PACKAGES) flake8 python3

code = $(sort $(shell find bpf cql userspace tools tests -type f -name '$1'))
C_FILES = $(call code,*.[ch])
TIDIED := $(patsubst %.c,$(BUILD)/%.tidy,$(call code,*.c))
SHELL_FILES = .ci/run dist/completion.bash $(wildcard debian/pktql.p* scripts/*.sh) \
	$(call code,*.sh) $(call code,*.bash) $(call code,*.bats)

# The analyzer follows each function for this many steps. Its own default is 225,000, which takes too long for CI.
ANALYZER_STEPS ?= 15000

.PHONY: lint lint-deep format checks check-format check-layers check-glibc check-shell check-python

lint: ## Check the format, clang-tidy, shellcheck, flake8, the layers of includes, and that glibc 2.34 will do
	@$(call provide,$(LINT_PACKAGES))
	@$(MAKE) -s -k -O $(PARALLEL) checks
	@echo 'Lint is clean'

lint-deep: ## The same with clang's analyzer at its full depth
	@$(MAKE) lint BUILD=$(BUILD)/deep ANALYZER_STEPS=225000

format: ## Format all C code
	@$(call provide,gcc clang-format-14)
	@clang-format-14 -i $(C_FILES)

checks: check-format check-layers check-glibc check-shell check-python $(TIDIED)

check-format:
	clang-format-14 --dry-run --Werror $(C_FILES)

check-layers:
	python3 tests/harness/layers.py $(C_FILES)

check-glibc: all
	python3 tests/harness/glibc.py $(BUILD)/pktql $(SERVICE_PROGRAMS)

check-shell:
	shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_FILES)

check-python:
	flake8 --max-line-length 120 tests

# A file is checked again only when its object is out of date, which covers the headers that it includes. Without
# carets the compiler does not count the warnings that it hid in system headers.
$(TIDIED): $(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	clang-tidy-14 --quiet $< -- -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS) \
		$(if $(filter %.bpf.c,$<),$(BPF_LANGUAGE),$(LANGUAGE))
	touch $@
