VERSION := 0.2.0
BUILD ?= build
PREFIX ?= /usr/local
UNIT_FOLDER ?= $(PREFIX)/lib/systemd/system
CLANG ?= clang
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

BUILD_PACKAGES := gcc libc6-dev clang pkgconf libbpf-dev libelf-dev zlib1g-dev libmnl-dev \
	libxxhash-dev libzstd-dev libsqlite3-dev libsystemd-dev libinih-dev libmicrohttpd-dev libxml2-dev \
	libcurl4-openssl-dev libncurses-dev libmaxminddb-dev
DEB_PACKAGES := $(BUILD_PACKAGES) build-essential file scdoc
LIBRARIES := libbpf libelf zlib libzstd libmnl sqlite3 libsystemd inih libmicrohttpd libxml-2.0 ncursesw \
	libmaxminddb
XML_HEADERS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I libxml-2.0 2>/dev/null))
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Werror
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -DPKTQL_VERSION='"$(VERSION)"' -DROUTINES_OBJECT='"$(ROUTINES)"' -I. $(XML_HEADERS)
BPF_LANGUAGE = -std=gnu11 -target bpf -mcpu=v3 -ffreestanding -I. -I/usr/include/$(shell gcc -print-multiarch)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread -MMD -MP
# Each program needs only the libraries that it calls.
LINK_WITH = -pthread -Wl,--as-needed $(LDFLAGS) $(shell pkg-config --libs $(LIBRARIES)) -lm

ROUTINES := $(BUILD)/bpf/routines.bpf.o
LIBRARY_SOURCES := $(sort $(shell find cql userspace -name "*.c"))
TOOL_SOURCES := $(wildcard tools/*.c)
LIBRARY := $(BUILD)/libpktql.a
# Each of these is one file in tools/. The other files there are pktql.
SERVICE_SOURCES := $(wildcard tools/pktqld.c tools/pktql-load.c)
SERVICE_PROGRAMS := $(SERVICE_SOURCES:tools/%.c=$(BUILD)/%)
MANUALS := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))

# Those of the Debian packages $1 that are not installed. Other systems are left to their compiler's messages.
installed = $(shell dpkg-query -W -f '$${db:Status-Status} $${Package}\n' | sed -n 's/^installed //p')
lacking = $(if $(wildcard /etc/debian_version),$(filter-out $(installed),$(sort $1)))

# These are not installed. Debian 12's are unpacked in the build folder, and run from there. Installing the first kind,
# or what they depend on, would start or enable a service. Each version of the second kind judges the code differently.
SERVICE_PACKAGES := clickhouse-client clickhouse-server nfdump nftables pmacct procps prometheus softflowd \
	systemd-container
LINTER_PACKAGES := clang-format-14 clang-tidy-14 libclang-rt-14-dev shellcheck
UNPACKED_PACKAGES := $(SERVICE_PACKAGES) $(LINTER_PACKAGES)
UNPACKED := $(BUILD)/unpacked
export PATH := $(abspath $(UNPACKED))/bin:$(PATH)
not_unpacked = $(if $(wildcard /etc/debian_version),$(filter-out $(notdir $(wildcard $(UNPACKED)/packages/*)),$(sort $1)))

# Recipes: `require` names what is lacking and stops, `provide` installs or unpacks it.
require = $(call refuse_without,$(call lacking,$1))
refuse_without = $(if $1,$(error Packages are missing. Install them with: sudo apt-get install $1))
provide = $(call apt_install,$(call lacking,$(filter-out $(UNPACKED_PACKAGES),$1))) \
	$(call unpack,$(call not_unpacked,$(filter $(UNPACKED_PACKAGES),$1))) true
apt_install = $(if $1,echo 'Installing the Debian packages that this needs: $1' && $(APT) update && \
	$(APT) install --no-install-recommends $1 >/dev/null &&)
unpack = $(if $1,echo 'Unpacking these Debian packages into $(UNPACKED) without installing them: $1' && \
	$(APT_LISTS) && scripts/unpack-debian12.sh $(UNPACKED) $1 &&)
# Container images come without apt's lists.
APT_LISTS = { scripts/debian-mirror.sh >/dev/null 2>&1 || $(APT) update; }
# needrestart would restart the services that use a library which is upgraded on the way.
APT = $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

# For a sub-make: every CPU, unless the user gave -j.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
MAKEFLAGS += --no-print-directory

.PHONY: all install uninstall deb clean help build-packages manual-packages
.DELETE_ON_ERROR:

all: $(BUILD)/pktql $(SERVICE_PROGRAMS) ## Build pktql, pktqld and pktql-load in build/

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
$(BUILD)/userspace/whois/parsing_tree.o: dist/whois-trees.xml

# The folder is a prerequisite so that removing a query counts as a change.
$(BUILD)/cookbook.c: tools/cookbook.awk tools/cookbook/ $(wildcard tools/cookbook/*.cql)
	@mkdir -p $(@D)
	awk -f $< $(sort $(filter %.cql,$^)) >$@

$(BUILD)/cookbook.o: $(BUILD)/cookbook.c tools/cookbook.h Makefile | build-packages
	$(COMPILE) -c $< -o $@

$(LIBRARY): $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o)
	@rm -f $@
	$(AR) qcs $@ $^

CLI_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SERVICE_SOURCES),$(TOOL_SOURCES))) $(BUILD)/cookbook.o

$(BUILD)/pktql: $(CLI_OBJECTS) $(LIBRARY)
	$(CC) $(CFLAGS) $^ $(LINK_WITH) -o $@

$(BUILD)/pktql-load: $(BUILD)/tools/print_list.o $(BUILD)/tools/console.o

$(SERVICE_PROGRAMS): $(BUILD)/%: $(BUILD)/tools/%.o $(BUILD)/tools/arguments.o $(LIBRARY)
	$(CC) $(CFLAGS) $(filter %.o,$^) $(LIBRARY) $(LINK_WITH) -o $@

$(BUILD)/man/%: docs/man/%.scd | manual-packages
	@mkdir -p $(@D)
	scdoc <$< >$@

installed_manual = $(DESTDIR)$(PREFIX)/share/man/man$(subst .,,$(suffix $1))/$(notdir $1)

SYSTEMD_UNITS := $(wildcard dist/systemd/*)
COMPLETIONS = $(DESTDIR)$(PREFIX)/share/bash-completion/completions

install: all $(MANUALS) ## Install the programs, manuals, completion and systemd units under PREFIX (/usr/local)
	install -D $(BUILD)/pktql $(DESTDIR)$(PREFIX)/bin/pktql
	install -D -t $(DESTDIR)$(PREFIX)/sbin $(SERVICE_PROGRAMS)
	$(foreach page,$(MANUALS),install -D -m 644 $(page) $(call installed_manual,$(page)) &&) true
	install -D -m 644 -t $(DESTDIR)$(UNIT_FOLDER) $(SYSTEMD_UNITS)
	install -D -m 644 dist/sysusers.conf $(DESTDIR)$(PREFIX)/lib/sysusers.d/pktql.conf
	install -D -m 644 dist/tmpfiles.conf $(DESTDIR)$(PREFIX)/lib/tmpfiles.d/pktql.conf
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/pktql dist/whois-trees.xml
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/pktql/grafana dist/grafana/pktql.json
	install -D -m 644 dist/completion.bash $(COMPLETIONS)/pktql
	ln -sf pktql $(COMPLETIONS)/pktqld
	ln -sf pktql $(COMPLETIONS)/pktql-load

uninstall: ## Remove what install put there
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/,bin/pktql sbin/pktqld sbin/pktql-load share/pktql/whois-trees.xml)
	rm -f $(DESTDIR)$(PREFIX)/share/pktql/grafana/pktql.json
	rm -f $(foreach page,$(MANUALS),$(call installed_manual,$(page)))
	rm -f $(SYSTEMD_UNITS:dist/systemd/%=$(DESTDIR)$(UNIT_FOLDER)/%)
	rm -f $(addprefix $(DESTDIR)$(PREFIX)/lib/,sysusers.d/pktql.conf tmpfiles.d/pktql.conf)
	rm -f $(addprefix $(COMPLETIONS)/,pktql pktqld pktql-load)

# dpkg-buildpackage writes in and beside the sources, so it gets a copy.
deb: ## Build a Debian package in build/deb/
	@$(call provide,$(DEB_PACKAGES))
	@echo 'Building the package'
	@rm -rf $(BUILD)/deb
	@mkdir -p $(BUILD)/deb/source
	@cp -R Makefile LICENSE *.md bpf cql userspace tools docs dist debian $(BUILD)/deb/source
	@$(APT_LISTS) && scripts/build-package.sh $(BUILD)/deb $(BUILD)/debhelper
	@ls $(BUILD)/deb/pktql_$(VERSION)_*.deb

clean: ## Remove the build folder
	rm -rf $(BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(filter-out %.d,$(MAKEFILE_LIST))

-include $(wildcard tests/*.mk)
-include $(ROUTINES:.o=.d) $(patsubst %.c,$(BUILD)/%.d,$(LIBRARY_SOURCES) $(TOOL_SOURCES))
