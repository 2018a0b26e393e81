# What the upgrade tests need: the released commit's package, from git, and a library that sets a program's clock.

RELEASED_COMMIT := 2736a3f
RELEASED := $(BUILD)/released
RELEASED_PACKAGE := $(RELEASED)/pktql.deb
SHIFTED_CLOCK := $(BUILD)/tests/upgrade/clock.so

# It cannot be mended, so the warnings of newer compilers must not stop its build.
$(RELEASED_PACKAGE):
	@echo 'Building the package of commit $(RELEASED_COMMIT)'
	@rm -rf $(RELEASED)
	@mkdir -p $(RELEASED)/source
	@git archive $(RELEASED_COMMIT) | tar -x -C $(RELEASED)/source
	@sed -i 's/ -Werror$$//' $(RELEASED)/source/Makefile
	@scripts/build-package.sh $(RELEASED) $(BUILD)/debhelper
	@mv $(RELEASED)/pktql_*.deb $@

$(SHIFTED_CLOCK): tests/upgrade/clock.c | build-packages
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -fPIC -shared $< -o $@

test-programs: $(SHIFTED_CLOCK)

.PHONY: upgrade-fixture

upgrade-fixture: ## Record the store that tests/upgrade opens anew, with the released commit; needs root
	@$(call provide,$(TEST_PACKAGES) $(DEB_PACKAGES) git)
	@$(MAKE) -s $(PARALLEL) $(RELEASED_PACKAGE) $(SHIFTED_CLOCK) $(BUILD)/tests/tools/traffic
	@python3 -m tests.upgrade.record $(RELEASED)/source/build
