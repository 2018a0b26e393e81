VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

LIBRARIES := libbpf libelf zlib libmnl smartcols
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Werror
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -DPKTQL_VERSION='"$(VERSION)"' -DROUTINES_OBJECT='"$(ROUTINES)"' -I.
BPF_LANGUAGE = -std=gnu11 -target bpf -mcpu=v3 -ffreestanding -I. -I/usr/include/$(shell $(CC) -print-multiarch)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK_WITH = -Wl,--as-needed $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES)) -lm

ROUTINES := $(BUILD)/bpf/routines.bpf.o
LIBRARY_SOURCES := $(wildcard cql/*/*.c userspace/*/*.c)
TOOL_SOURCES := $(wildcard tools/*.c)
LIBRARY := $(BUILD)/libpktql.a
MANUALS := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))

.PHONY: all install uninstall clean help
.DELETE_ON_ERROR:

all: $(BUILD)/pktql ## Build build/pktql

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(ROUTINES): bpf/routines.bpf.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_LANGUAGE) $(filter-out -Wmissing-prototypes,$(WARNINGS)) -O2 -g -fdebug-prefix-map=$(CURDIR)=. \
		-MMD -MP -c $< -o $@

$(BUILD)/userspace/kernel/linker.o: $(ROUTINES)

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/pktql: $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY)
	$(CC) $(CFLAGS) $^ $(LINK_WITH) -o $@

$(BUILD)/man/%: docs/man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

installed_manual = $(DESTDIR)$(PREFIX)/share/man/man$(subst .,,$(suffix $1))/$(notdir $1)

install: all $(MANUALS) ## Install the program and its manuals under PREFIX (/usr/local)
	install -D $(BUILD)/pktql $(DESTDIR)$(PREFIX)/bin/pktql
	$(foreach page,$(MANUALS),install -D -m 644 $(page) $(call installed_manual,$(page)) &&) true

uninstall: ## Remove what install put there
	rm -f $(DESTDIR)$(PREFIX)/bin/pktql $(foreach page,$(MANUALS),$(call installed_manual,$(page)))

clean: ## Remove the build folder
	rm -rf $(BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(filter-out %.d,$(MAKEFILE_LIST))

-include $(wildcard tests/*.mk)
-include $(ROUTINES:.o=.d) $(patsubst %.c,$(BUILD)/%.d,$(LIBRARY_SOURCES) $(TOOL_SOURCES))
