# The targets for people who work on sray. They install what they lack, saying so first.

# Outside the checkout, where the throwaway Slurm's unprivileged users can read it.
export SRAY_DEV_CACHE ?= /var/cache/sray-dev
VENV := $(SRAY_DEV_CACHE)/venv
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo SRAY_DEV_CACHE=$(SRAY_DEV_CACHE))
PYTEST = $(VENV)/bin/python -B -m pytest -c tests/pytest.ini

.PHONY: setup setup-all demo test test-all soak unit unit-programs sanitized lint format
setup:
	@scripts/setup
setup-all:
	@scripts/setup --all

demo: setup
	$(MAKE) all
	$(AS_ROOT) scripts/demo

# T picks tests, as in: make test T='tests/cluster/test_ports.py -k taken'
T ?= tests
# Tests mostly wait, so several files run at once, each on a Slurm of its own.
SIDE_BY_SIDE = -n $(or $(TEST_JOBS),3) --dist loadfile
test: setup
	$(MAKE) all sanitized
	@$(AS_ROOT) $(PYTEST) $(SIDE_BY_SIDE) -m 'not slow' $(T)
test-all: setup-all
	$(MAKE) all sanitized
	@$(AS_ROOT) $(PYTEST) $(SIDE_BY_SIDE) $(T)

soak: setup
	$(MAKE) all
	@$(AS_ROOT) env SRAY_SOAK_STARTS=100 $(PYTEST) tests/cluster/test_soak.py

# Unit tests are built in a tree of their own, under the sanitizers.
CMOCKA_LIBS = $(call package_libs,cmocka)
unit-programs:
sanitized:
	$(MAKE) unit-programs BUILD=$(BUILD)/asan CFLAGS='-O1 -g' \
		SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all'
unit: setup
	$(MAKE) all sanitized
	@$(PYTEST) tests/unit

# FILES picks what to lint or format.
FILES ?= $(shell find $(wildcard .ci examples include lib man scripts spank tests) -type f -not -name "*.pyc")
C_FILES = $(filter %.c %.cpp %.h,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
SHELL_FILES = $(shell grep -lE '^(.!/bin/(ba)?sh|. shellcheck shell=)' $(filter-out %.py %.md man/%,$(FILES)) /dev/null)
when = $(if $(strip $2),$1 $2)

lint: setup
	$(call when,@clang-format --dry-run -Werror,$(C_FILES))
	$(call when,@shellcheck -x,$(SHELL_FILES))
	$(call when,@$(VENV)/bin/ruff check --no-cache,$(PYTHON_FILES))
	$(call when,@$(VENV)/bin/ruff format --no-cache --check,$(PYTHON_FILES))
	$(call when,@$(VENV)/bin/mypy --strict --follow-imports=skip --cache-dir=$(BUILD)/mypy,$(filter $(SHIPPED_PYTHON),$(FILES)))
	$(call when,@mandoc -T lint -W warning,$(filter $(MAN_PAGES),$(FILES)))
	@for page in $(filter $(MAN_PAGES),$(FILES)); do \
		! groff -mandoc -Tutf8 -z $$page 2>&1 | grep . || exit; done
	@$(MAKE) --no-print-directory -k $(patsubst %,tidy/%,$(filter %.c %.cpp,$(FILES))) tidy/
tidy/: ;
tidy/%: FORCE
	@said=$$(clang-tidy --quiet $* -- -std=$(if $(filter %.cpp,$*),c++11,c11) $(ALL_CPPFLAGS) $(TIDY_CPPFLAGS) 2>&1) || \
		{ echo "$$said"; exit 1; }

format: setup
	$(call when,@clang-format -i,$(C_FILES))
	$(call when,@$(VENV)/bin/ruff format --no-cache --quiet,$(PYTHON_FILES))
