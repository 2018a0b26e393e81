VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

BUILD_PACKAGES := gcc libc6-dev clang pkgconf libbpf-dev libelf-dev zlib1g-dev libmnl-dev libsmartcols-dev libxxhash-dev
LIBRARIES := libbpf libelf zlib libmnl smartcols
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Werror
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -DPKTQL_VERSION='"$(VERSION)"' -DROUTINES_OBJECT='"$(ROUTINES)"' -I.
BPF_LANGUAGE = -std=gnu11 -target bpf -mcpu=v3 -ffreestanding -I. -I/usr/include/$(shell gcc -print-multiarch)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK_WITH = -Wl,--as-needed $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES)) -lm

ROUTINES := $(BUILD)/bpf/routines.bpf.o
LIBRARY_SOURCES := $(wildcard cql/*/*.c userspace/*/*.c)
TOOL_SOURCES := $(wildcard tools/*.c)
LIBRARY := $(BUILD)/libpktql.a
MANUALS := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))

# Those of the Debian packages $1 that are not installed. Other systems are left to their compiler's messages.
installed = $(shell dpkg-query -W -f '$${db:Status-Status} $${Package}\n' | sed -n 's/^installed //p')
lacking = $(if $(wildcard /etc/debian_version),$(filter-out $(installed),$(sort $1)))

# Recipes: `require` names what is lacking and stops, `provide` installs it.
require = $(call refuse_without,$(call lacking,$1))
refuse_without = $(if $1,$(error Packages are missing. Install them with: sudo apt-get install $1))
provide = $(call apt_install,$(call lacking,$1))
apt_install = $(if $1,echo 'Installing the Debian packages that this needs: $1' && $(APT) update && \
	$(APT) install --no-install-recommends $1 >/dev/null)
APT = $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get -qq
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

# For a sub-make: every CPU, unless the user gave -j.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
MAKEFLAGS += --no-print-directory

.PHONY: all install uninstall clean help build-packages manual-packages
.DELETE_ON_ERROR:

all: $(BUILD)/pktql ## Build build/pktql

build-packages:
	@$(call require,$(BUILD_PACKAGES))

manual-packages:
	@$(call require,scdoc)

$(BUILD)/%.o: %.c Makefile | build-packages
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/%.bpf.o: %.bpf.c Makefile | build-packages
	@mkdir -p $(@D)
	$(CLANG) $(BPF_LANGUAGE) $(filter-out -Wmissing-prototypes,$(WARNINGS)) -O2 -g -fdebug-prefix-map=$(CURDIR)=. \
		-MMD -MP -c $< -o $@

$(BUILD)/userspace/kernel/linker.o: $(ROUTINES)

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/pktql: $(TOOL_SOURCES:%.c=$(BUILD)/%.o) $(LIBRARY)
	$(CC) $(CFLAGS) $^ $(LINK_WITH) -o $@

$(BUILD)/man/%: docs/man/%.scd | manual-packages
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
