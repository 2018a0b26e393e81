# The tests, the demonstration and the benchmark. A target for people first installs the packages it lacks, and only
# then compiles, in a sub-make.

DEMO_PACKAGES := $(BUILD_PACKAGES) iproute2 ethtool
TEST_PACKAGES := $(DEMO_PACKAGES) python3 procps libcmocka-dev libclang-rt-dev llvm bats bpftool jq scdoc tshark \
	prometheus sqlite3 curl tmux mmdb-bin clickhouse-server openssl ca-certificates nfdump pmacct strace time
VM_PACKAGES := qemu-system-x86 busybox-static cpio
SYSTEM_PACKAGES := $(DEMO_PACKAGES) python3 git bats bpftool jq curl debootstrap systemd-container clickhouse-server
BENCH_PACKAGES := $(DEMO_PACKAGES) python3 tcpdump nfdump pmacct nftables softflowd time clickhouse-server libxml2-utils

FUZZ_SECONDS ?= 60

programs_of = $(patsubst %.c,$(BUILD)/%,$(filter-out %.bpf.c,$(wildcard $1)))
UNITS := $(call programs_of,tests/unit/*_test.c)
FUZZERS := $(call programs_of,tests/fuzz/*_fuzz.c)
TEST_TOOLS := $(call programs_of,tests/tools/*.c)
BENCH_TOOLS := $(call programs_of,tests/bench/*.c)
TEST_BPF := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/tools/*.bpf.c))
CROWDED := $(BUILD)/tests/oracle/crowded
VARIANT := $(BUILD)/tests/oracle/variant
BENCH_BPF := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/bench/*.bpf.c))

# One instrumented build serves the second run of the tests, and their short run of the fuzzers. Tracing comparisons
# helps a long run, but makes all else several times slower, so `make fuzz` has a build of its own.
SANITIZE := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
SANITIZED = BUILD=$(BUILD)/sanitize CC=$(CLANG) CFLAGS='$(SANITIZE) -fno-sanitize-coverage=trace-cmp,stack-depth'
# ThreadSanitizer cannot be combined with those. It needs only what runs threads on files and history.
THREAD_SANITIZED = BUILD=$(BUILD)/threads CC=$(CLANG) CFLAGS='-O1 -g1 -fsanitize=thread'
FUZZING = BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(SANITIZE)'

export PKTQL_BUILD := $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: picture demo test test-long fuzz test-kernels test-system bench test-programs fuzzers thread-programs

$(UNITS): %: %.o $(LIBRARY)
	$(CC) $(CFLAGS) $^ $(LINK_WITH) -lcmocka -o $@

$(FUZZERS): %: %.o $(LIBRARY)
	$(CC) $(CFLAGS) -fsanitize=fuzzer $^ $$(sed -n 's/^__typeof__(\(.*\)) __wrap_.*/-Wl,--wrap=\1/p' \
		$(@:$(BUILD)/%=%.c)) $(LINK_WITH) -o $@

$(TEST_TOOLS) $(BENCH_TOOLS): %: %.o $(LIBRARY)
	$(CC) $(CFLAGS) $^ $(LINK_WITH) -o $@

$(CROWDED): %: %.o $(CLI_OBJECTS) $(LIBRARY)
	$(CC) $(CFLAGS) $^ -Wl,--wrap=program_emit $(LINK_WITH) -o $@

$(VARIANT): %: %.o $(CLI_OBJECTS) $(LIBRARY)
	$(CC) $(CFLAGS) $^ -Wl,--wrap=program_emit,--wrap=fast_path_serves $(LINK_WITH) -o $@

test-programs: all $(UNITS) $(TEST_TOOLS) $(CROWDED) $(VARIANT) $(TEST_BPF)

fuzzers: $(FUZZERS)

thread-programs: $(BUILD)/pktql $(BUILD)/tests/unit/work_queue_test $(BUILD)/tests/tools/fill-history

demo: ## Show live answers from XDP on a test link (without root: from a generated capture)
	@$(call provide,$(DEMO_PACKAGES))
	@echo 'Building'
	@$(MAKE) -s $(PARALLEL) all $(BUILD)/tests/tools/traffic
	@tests/demo.sh

picture: ## Make docs/top.svg anew, from pktql top on a test link; needs root
	@$(call provide,$(DEMO_PACKAGES) python3 tmux)
	@$(MAKE) -s $(PARALLEL) all $(BUILD)/tests/tools/traffic
	@tests/picture/take.sh docs/top.svg

test: ## Run every test, and most under ASan, UBSan and TSan too; the live ones need root (ONLY=word picks some)
	@$(call provide,$(TEST_PACKAGES))
	@echo 'Building, plain and with sanitizers'
	@$(MAKE) -s $(PARALLEL) test-programs
	@$(MAKE) -s $(PARALLEL) $(SANITIZED) test-programs fuzzers
	@$(MAKE) -s $(PARALLEL) $(THREAD_SANITIZED) thread-programs
	@python3 -m tests.harness test $(ONLY)

test-long: ## Run the longest suites under ASan and UBSan too; needs root
	@$(call provide,$(TEST_PACKAGES))
	@$(MAKE) -s $(PARALLEL) test-programs
	@$(MAKE) -s $(PARALLEL) $(SANITIZED) test-programs
	@python3 -m tests.harness long $(ONLY)

fuzz: ## Run each fuzz target for FUZZ_SECONDS (60), keeping its corpus in the build folder
	@$(call provide,$(TEST_PACKAGES))
	@$(MAKE) -s $(PARALLEL) $(FUZZING) fuzzers
	@python3 -m tests.harness fuzz --seconds $(FUZZ_SECONDS) $(ONLY)

test-kernels: ## Run the BPF and live tests on Debian 12's own kernel, in qemu
	@$(call provide,$(TEST_PACKAGES) $(VM_PACKAGES))
	@$(MAKE) -s $(PARALLEL) test-programs
	@tests/vm/run.sh python3 -m tests.harness kernel $(ONLY)

test-system: deb ## Install the package under a real systemd, in a container, then use, upgrade and purge it; needs root
	@$(call provide,$(SYSTEM_PACKAGES))
	@$(MAKE) -s $(PARALLEL) $(BUILD)/tests/tools/traffic $(RELEASED_PACKAGE)
	@tests/system/tree.sh $(BUILD)/system/tree $(BUILD)/deb/pktql_$(VERSION)_*.deb $(RELEASED_PACKAGE)
	@bats --print-output-on-failure tests/system

bench: ## Measure the speed targets beside their peers; needs root
	@$(call provide,$(BENCH_PACKAGES))
	@$(MAKE) -s $(PARALLEL) all $(BENCH_TOOLS) $(BENCH_BPF)
	@python3 -m tests.bench $(ONLY)

-include $(addsuffix .d,$(UNITS) $(FUZZERS) $(TEST_TOOLS) $(CROWDED) $(VARIANT) $(BENCH_TOOLS) $(basename $(TEST_BPF) $(BENCH_BPF)))
