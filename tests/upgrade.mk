# What the upgrade tests need: the released commit, from git, and a library that sets a program's clock.

RELEASED_COMMIT := 2736a3f
RELEASED := $(BUILD)/released
SHIFTED_CLOCK := $(BUILD)/tests/upgrade/clock.so
# The released commit has a build of its own, with none of this make's settings.
MAKE_RELEASED = env -u MAKEFLAGS -u MAKELEVEL -u BUILD make -s -C $(RELEASED)

$(RELEASED)/Makefile:
	@mkdir -p $(@D)
	git archive $(RELEASED_COMMIT) | tar -x -C $(@D)

$(SHIFTED_CLOCK): tests/upgrade/clock.c | build-packages
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -fPIC -shared $< -o $@

test-programs: $(SHIFTED_CLOCK)

.PHONY: upgrade-fixture

upgrade-fixture: ## Record the store that tests/upgrade opens anew, with the released commit; needs root
	@$(call provide,$(TEST_PACKAGES) git)
	@$(MAKE) -s $(PARALLEL) $(RELEASED)/Makefile $(SHIFTED_CLOCK) $(BUILD)/tests/tools/traffic
	@$(MAKE_RELEASED) -j$(shell nproc)
	@python3 -m tests.upgrade.record $(RELEASED)/build
