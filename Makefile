# Every target sets up what it needs, in .venv and build/. docs/building.md describes them.

PYTHON ?= python3
VENV ?= .venv
DEVELOP ?= OFF
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
BUILD := build/editable

# The lists in pyproject.toml are the only ones: $(call requirements,SUBSCRIPTS) installs one.
requirements = $(BIN)/python -c "import tomli; table = tomli.load(open('pyproject.toml', 'rb')); \
	print(*table$(1), sep='\n')" | $(PIP) install --quiet --requirement /dev/stdin

CXX_FILES = $(shell find csrc tests -name '*.cc' -o -name '*.h' -o -name '*.c')
PACKAGE_FILES = CMakeLists.txt $(shell find csrc python third_party -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: build bench test lint format tidy sdist dist clean
.DELETE_ON_ERROR:

build: $(VENV)/installed-develop-$(DEVELOP)

bench: build
	$(BIN)/fastlite-bench $(ARGS)

test: build $(VENV)/extra-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/extra-lint $(VENV)/extra-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/extra-lint
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CXX_FILES)

tidy: build $(VENV)/extra-lint
	PATH="$(BIN):$$PATH" run-clang-tidy.py -quiet -p $(BUILD) '$(CURDIR)/csrc/$(ARGS)'

sdist: $(VENV)/tools
	$(BIN)/python -m build --sdist

dist: $(VENV)/tools
	$(BIN)/python -m build

clean:
	rm -rf build dist python/fastlite/*.so $(VENV)/installed-*

$(VENV)/tools: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet build cmake ninja tomli
	@$(call requirements,['build-system']['requires'])
	@$(call requirements,['project']['dependencies'])
	@touch $@

$(VENV)/extra-%: $(VENV)/tools
	@$(call requirements,['project']['optional-dependencies']['$*'])
	@touch $@

$(VENV)/installed-develop-$(DEVELOP): $(VENV)/tools $(PACKAGE_FILES)
	@rm -f $(VENV)/installed-*
	PATH="$(BIN):$$PATH" $(PIP) install --verbose --no-build-isolation --no-deps --editable . \
		--config-settings=build-dir=$(BUILD) --config-settings=cmake.define.FASTLITE_DEVELOP=$(DEVELOP)
	@touch $@
