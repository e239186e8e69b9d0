# The Makefile's targets for other systems and compilers. docs/testing.md says what each needs.

.PHONY: aarch64 windows test-aarch64 test-windows check-clang
PORT_SOURCES = $(abspath $(BUILD))-sources
PORT_BUILDS = $(PORT_SOURCES) $(BUILD)-aarch64 $(BUILD)-windows $(BUILD)-clang

$(PORT_SOURCES)/ready:
	scripts/fetch_sources.sh $(@D) cmocka jansson xxhash
	touch $@

aarch64 windows: $(PORT_SOURCES)/ready
	cmake -S . -B $(BUILD)-$@ -DCMAKE_TOOLCHAIN_FILE=cmake/toolchains/$@.cmake \
	    -DINGOT_SOURCES=$(PORT_SOURCES) -DINGOT_TESTS=ON -DPython_EXECUTABLE=$(PYTHON) \
	    $(CMAKE_FLAGS)
	cmake --build $(BUILD)-$@ -j $(JOBS) --target ingot_cli ingot

# Graviton2's core. qemu's default has pointer authentication, which is slow to emulate.
test-aarch64: export QEMU_CPU = neoverse-n1
test-aarch64: export QEMU_LD_PREFIX = /usr/aarch64-linux-gnu

test-windows: IN_SESSION = $(abspath scripts/with_wine.sh) $(abspath $(BUILD))-windows/wine

test-aarch64 test-windows: test-%: % $(VENV)/dev
	cmake --build $(BUILD)-$* -j $(JOBS) --target port_tests
	cd $(BUILD)-$* && $(IN_SESSION) ctest -j $(JOBS) --output-on-failure

# Nearly all of clang's warnings come from its front end, so it need not optimise.
check-clang: $(VENV)/dev
	cmake -S . -B $(BUILD)-clang -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None -DINGOT_WERROR=ON \
	    -DINGOT_TESTS=ON -DINGOT_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS)
	cmake --build $(BUILD)-clang -j $(JOBS)
