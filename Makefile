# Every target sets up what it needs, in .venv and build/. docs/building.md describes them.

PYTHON ?= python3
VENV ?= .venv
# Stays as it was last set, because a change recompiles everything.
DEVELOP := $(if $(wildcard $(VENV)/installed-develop-ON),ON,OFF)
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
BUILD := build/editable$(if $(SANITIZE),-$(SANITIZE))

# The lists in pyproject.toml are the only ones: $(call requirements,SUBSCRIPTS) installs one.
requirements = $(BIN)/python -c "import tomli; table = tomli.load(open('pyproject.toml', 'rb')); \
	print(*table$(1), sep='\n')" | $(PIP) install --quiet --requirement /dev/stdin

# Python itself is not instrumented, so the sanitizers' libraries are preloaded, and libstdc++ for their hooks on throw.
sanitized = build build/$(1)/extra-test VENV=build/$(1) SANITIZE=$(1)
preload = LD_PRELOAD="$(shell $(CXX) -print-file-name=$(1)) $(shell $(CXX) -print-file-name=libstdc++.so)"
address_python = $(call preload,libasan.so) PYTHONPATH=tests UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1$(1) build/address/bin/python
thread_python = $(call preload,libtsan.so) TSAN_OPTIONS=halt_on_error=1 build/thread/bin/python

# $(call emulate,PROCESSORS,PYTHON) runs the tests as each processor in turn. The oracle runs on the host.
# NumPy would crash on an older one if its BLAS were told the host's type.
emulate = unset OPENBLAS_CORETYPE; for cpu in $(or $(CPUS),$(1)); do echo "As $$cpu:"; \
	QEMU_CPU=$$cpu FASTLITE_TEST_ORACLE=$(BIN)/python $(2) -m pytest $(ARGS) || exit; done

TEST_WHEELS := ['project']['dependencies'] + table['project']['optional-dependencies']['test']

# Each foreign system: its compilers' prefix, the arguments of foreign_python.sh, and the wheels that it gets.
aarch64_TOOLS := aarch64-linux-gnu-
aarch64_SYSTEM := arm64 qemu-aarch64
aarch64_WHEELS := $(TEST_WHEELS)
armv7_TOOLS := arm-linux-gnueabihf-
armv7_SYSTEM := armhf qemu-arm python3-numpy python3-pil
armv7_WHEELS := ['dependency-groups']['armv7']
foreign_python = CC=$($(1)_TOOLS)gcc PYTHONPATH=$(CURDIR)/python build/$(1)/bin/python

# Windows and macOS are cross-built with the Clang in the ziglang package. Windows's Python is conda-forge's.
cross_path = PATH="$(BIN):$$($(BIN)/python -c 'import ziglang; print(*ziglang.__path__)'):$$PATH"
python_version = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')
WINDOWS := $(CURDIR)/build/windows
wine_python = WINEPREFIX=$(WINDOWS)/wine WINEDEBUG=-all wine $(WINDOWS)/python/python.exe

CXX_FILES = $(shell find csrc tests -name '*.cc' -o -name '*.h' -o -name '*.c')
PACKAGE_FILES = CMakeLists.txt $(shell find csrc python third_party -type f ! -name '*.pyc' ! -name '*.so')

.PHONY: build bench test test-clients test-arm test-armv7 test-old-x86 test-windows dist-windows cross-macos
.PHONY: sanitize sanitize-address sanitize-thread fuzz lint format tidy sdist dist clean
.DELETE_ON_ERROR:
.PRECIOUS: build/%/pyvenv.cfg build/%/packages build/%/cmake/build.ninja

build: $(VENV)/installed-develop-$(DEVELOP)

bench: build
	$(BIN)/fastlite-bench $(ARGS)

test: build $(VENV)/extra-test $(EXTRA)
	$(BIN)/python -m pytest $(ARGS)

# The clients need NumPy 1, so they have an environment of their own.
test-clients:
	$(MAKE) test VENV=build/clients BUILD=build/editable-clients EXTRA=build/clients/clients ARGS="tests/clients $(ARGS)"

test-arm: cross-build-aarch64 $(VENV)/extra-test
	$(call emulate,cortex-a53 cortex-a76 max,$(call foreign_python,aarch64))

test-armv7: cross-build-armv7 $(VENV)/extra-test
	$(call emulate,cortex-a7,$(call foreign_python,armv7))

test-old-x86: build $(VENV)/extra-test
	$(call emulate,Nehalem Haswell,qemu-x86_64 $(BIN)/python)

# A program under Wine cannot wait for one of the host's, so the tests' delegate libraries are compiled ahead.
test-windows: dist-windows $(WINDOWS)/packages $(WINDOWS)/libraries/accelerator.dll $(WINDOWS)/libraries/observer.dll
	$(wine_python) -m pip install --quiet --no-index --no-deps --force-reinstall --no-warn-script-location \
		$$(ls -t dist/*-win_amd64.whl | head -n 1)
	FASTLITE_TEST_LIBRARIES=$(WINDOWS)/libraries $(wine_python) -m pytest $(ARGS)

sanitize: sanitize-address sanitize-thread

sanitize-address:
	$(MAKE) $(call sanitized,address)
	$(address_python) -m pytest --capture=sys -p fuzz.corpus --corpus=build/corpus $(ARGS)

# Tests are picked by name. ThreadSanitizer cannot follow threads that start after a fork.
sanitize-thread:
	$(MAKE) $(call sanitized,thread)
	$(thread_python) -m pytest --capture=sys tests/api tests/delegates \
		-k "(thread or batch or bands) and not fork" $(ARGS)

# The seeds are the models that the tests load.
fuzz:
	$(MAKE) $(call sanitized,address)
	test -d build/corpus || $(MAKE) sanitize-address ARGS=tests/ops
	$(call address_python,:max_allocation_size_mb=256) -m fuzz build/corpus $(ARGS)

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

dist-windows: $(VENV)/cross $(WINDOWS)/python/python.exe
	$(cross_path) _PYTHON_HOST_PLATFORM=win-amd64 $(BIN)/python -m build --wheel --no-isolation \
		-Cbuild-dir=$(WINDOWS)/cmake -Ccmake.define.CMAKE_TOOLCHAIN_FILE=$(CURDIR)/third_party/cross/windows.cmake \
		-Ccmake.define.Python_INCLUDE_DIR=$(WINDOWS)/python/include \
		-Ccmake.define.Python_LIBRARY=$(WINDOWS)/python/libs/python$(subst .,,$(python_version)).lib

# A check of compiling and linking. With the host's Python headers, the result is not for use.
cross-macos: $(VENV)/cross
	$(cross_path) cmake -S . -B build/macos -G Ninja --toolchain $(CURDIR)/third_party/cross/macos.cmake \
		-DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(BIN)/python -Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(cross_path) cmake --build build/macos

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

$(VENV)/cross: $(VENV)/tools
	@$(call requirements,['dependency-groups']['cross'])
	@touch $@

# micromamba puts pip in lib/, as on the host, and Wine would take that folder for Lib/.
$(WINDOWS)/python/python.exe: | $(VENV)/tools
	micromamba create --yes --quiet --prefix $(@D) --channel conda-forge --platform win-64 python=$(python_version)
	rm -rf $(@D)/lib

$(WINDOWS)/packages: $(WINDOWS)/python/python.exe $(VENV)/tools
	@$(call requirements,$(TEST_WHEELS) + table['dependency-groups']['wine']) --only-binary=:all: --upgrade \
		--no-compile --platform=win_amd64 --target=$(<D)/Lib/site-packages
	@touch $@

# With the extension's flags, so that zig can use the same copy of its C library.
$(WINDOWS)/libraries/%.dll: tests/delegates/libraries/%.c tests/delegates/libraries/interface.h $(VENV)/cross
	@mkdir -p $(@D)
	$(cross_path) zig c++ --target=x86_64-windows-gnu -O2 -fomit-frame-pointer -s -shared -Wall -x c $< -o $@

$(VENV)/clients: $(VENV)/extra-test tests/clients/requirements.txt tests/clients/clients.txt
	$(PIP) install --quiet --requirement tests/clients/requirements.txt
	$(PIP) install --quiet --no-deps --requirement tests/clients/clients.txt
	@touch $@

cross-build-%: build/%/cmake/build.ninja build/%/packages
	$(BIN)/cmake --build $(<D)

build/%/pyvenv.cfg: tests/emulation/foreign_python.sh
	$< $(@D) $($*_SYSTEM)

# LiteRT's CompiledModel loads its GPU library, which has instructions that a Cortex-A53 lacks.
build/%/packages: build/%/pyvenv.cfg $(VENV)/tools
	@$(call requirements,$($*_WHEELS)) $$($(@D)/bin/python tests/emulation/pip_options.py)
	@rm -f $(@D)/lib/*/site-packages/ai_edge_litert/*GpuAccelerator.so
	@touch $@

# The emulator is `env`, since that Python starts qemu itself. The processor is aarch64 for ARMv7 too, as it is on a
# 32-bit Raspberry Pi OS with its 64-bit kernel.
build/%/cmake/build.ninja: build/%/pyvenv.cfg | $(VENV)/tools
	PATH="$(BIN):$$PATH" CC=$($*_TOOLS)gcc CXX=$($*_TOOLS)g++ cmake -S . -B $(@D) -G Ninja \
		-DCMAKE_BUILD_TYPE=Release -DFASTLITE_DEVELOP=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CROSSCOMPILING_EMULATOR=env -DPython_EXECUTABLE=$(CURDIR)/build/$*/bin/python \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"

$(VENV)/installed-develop-$(DEVELOP): $(VENV)/tools $(PACKAGE_FILES)
	@rm -f $(VENV)/installed-*
	PATH="$(BIN):$$PATH" $(PIP) install --verbose --no-build-isolation --no-deps --editable . \
		--config-settings=build-dir=$(BUILD) --config-settings=cmake.define.FASTLITE_DEVELOP=$(DEVELOP) \
		$(if $(SANITIZE),--config-settings=cmake.define.FASTLITE_SANITIZE=$(SANITIZE) --config-settings=install.strip=false)
	@touch $@
