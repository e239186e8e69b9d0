# A front for CMake. README.md says what each target is for.

BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV ?= .venv
PYTHON := $(abspath $(VENV))/bin/python
PREFIX ?= /usr/local
ZOO ?= $(BUILD)/zoo
CMAKE_FLAGS ?=
IN_TREE := INGOT_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath $(BUILD))/python
# Tests and benchmarks import these peers, which would otherwise report their use.
export ORT_DISABLE_TELEMETRY = 1
export OPENVINO_TELEMETRY_OPTOUT = 1
MAKEFLAGS += --no-print-directory

.PHONY: all everything install demo test test-sanitized lint format operators bench trained fuzz clean

all:
	cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS) --target ingot ingot_cli example

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

demo: all
	$(BUILD)/ingot --onnx=examples/digits/model.onnx --saveEngine=$(BUILD)/digits.engine --skipInference
	$(BUILD)/example $(BUILD)/digits.engine examples/digits/samples.txt

$(VENV)/dev: requirements-dev.txt
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

$(VENV)/bench: bench/requirements.txt $(VENV)/dev
	$(PYTHON) -m pip install --quiet -r $<
	touch $@

# With the Python package and the tests.
everything: $(VENV)/dev
	cmake -S . -B $(BUILD) -DINGOT_TESTS=ON -DINGOT_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS)

test: everything
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure
	$(IN_TREE) $(TEST_ENV) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)

# Python is not built with AddressSanitizer, so it preloads the runtime; it also leaks by design.
test-sanitized:
	$(MAKE) test BUILD=$(BUILD)-sanitized CMAKE_FLAGS="$(CMAKE_FLAGS) -DINGOT_SANITIZE=ON" \
	    PYTEST_FLAGS="-m 'not unsanitized'" \
	    TEST_ENV="ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	              LD_PRELOAD='$$($(CC) -print-file-name=libasan.so) libstdc++.so.6'"

C_FILES = $(shell find include src cli python tests examples scripts \
                       -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')

lint: everything
	clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) scripts/check_layers.py
	$(BUILD)/list_operators | diff docs/operators.md -
	$(PYTHON) scripts/tidy.py $(BUILD)

format: $(VENV)/dev
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format .

operators: everything
	$(BUILD)/list_operators > docs/operators.md

bench: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO)
	$(IN_TREE) $(PYTHON) bench/race.py $(ZOO) --ingot $(BUILD)/ingot $(BENCH_FLAGS)

trained: everything $(VENV)/bench
	$(IN_TREE) $(PYTHON) tests/trained/published.py $(BUILD)/published
	$(PYTHON) tests/trained/export.py $(BUILD)/exported
	$(BUILD)/ingot verify $(BUILD)/exported

fuzz: everything
	$(IN_TREE) $(PYTHON) tests/fuzz/random_graphs.py

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized
