# A front for CMake. README.md, docs/testing.md and docs/gpu.md say what the targets are for.

BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV ?= .venv
PYTHON := $(abspath $(VENV))/bin/python
PREFIX ?= /usr/local
ZOO ?= $(BUILD)/zoo
CMAKE_FLAGS ?=
IN_TREE := INGOT_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath $(BUILD))/python
# The toolkit's NVRTC, if there is one, and then those that pip has installed.
NVRTC = INGOT_NVRTC=$(shell printf ':%s' $(abspath $(VENV))/lib/python*/site-packages/nvidia/*/lib)
# Tests and benchmarks import these peers, which would otherwise report their use.
export ORT_DISABLE_TELEMETRY = 1
export OPENVINO_TELEMETRY_OPTOUT = 1
MAKEFLAGS += --no-print-directory

.PHONY: all everything install demo test test-sanitized lint format operators interface bench trained fuzz clean
.PHONY: bench-others bench-trained bench-int8
.PHONY: gpu-models gpu-conformance gpu-compile gpu-zoo gpu-bundle current-bundle gpu-check gpu-bench

all:
	cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD) -j $(JOBS) --target ingot ingot_cli ingot_ort example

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
	cd $(BUILD) && $(NVRTC) ctest -j $(JOBS) --output-on-failure
	$(IN_TREE) $(TEST_ENV) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) --ignore-glob='*/test_gpu_*'
	$(IN_TREE) $(TEST_ENV) $(NVRTC) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/python/test_gpu_*

# Python is not built with AddressSanitizer, so it preloads the runtime; it also leaks by design.
# GCC 12's leak checker can misjudge a loaded library's thread-local block, and crash scanning it.
SANITIZER_OPTIONS = intercept_tls_get_addr=0

test-sanitized:
	INGOT_CACHE_DIR=$(abspath $(BUILD))/kernel-cache ASAN_OPTIONS=$(SANITIZER_OPTIONS) \
	$(MAKE) test BUILD=$(BUILD)-sanitized CMAKE_FLAGS="$(CMAKE_FLAGS) -DINGOT_SANITIZE=ON" \
	    PYTEST_FLAGS="-m 'not unsanitized'" \
	    TEST_ENV="ASAN_OPTIONS=$(SANITIZER_OPTIONS):detect_leaks=0:allocator_may_return_null=1 \
	              LD_PRELOAD='$$($(CC) -print-file-name=libasan.so) libstdc++.so.6'"

.PHONY: test-threads test-large release-files bench-scaling

# ThreadSanitizer would otherwise refuse to start threads after a fork.
test-threads:
	cmake -S . -B $(BUILD)-threads -DINGOT_TESTS=ON -DINGOT_SANITIZE_THREADS=ON $(CMAKE_FLAGS)
	cmake --build $(BUILD)-threads -j $(JOBS) --target test_concurrency test_threads
	cd $(BUILD)-threads && TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
	    ctest --output-on-failure -R 'test_concurrency|test_threads'

test-large: everything
	$(IN_TREE) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/large

release-files: everything
	$(IN_TREE) $(NVRTC) $(PYTHON) tests/releases/record.py

bench-scaling: everything
	$(IN_TREE) $(PYTHON) bench/scaling.py $(BUILD)/scaling $(BENCH_FLAGS)

C_FILES = $(shell find include src cli python integrations tests examples scripts \
                       -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' -o -name '*.js')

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

interface: everything
	$(IN_TREE) $(PYTHON) tests/python/test_interface.py

bench: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO)
	$(IN_TREE) $(PYTHON) bench/race.py $(ZOO) --ingot $(BUILD)/ingot $(BENCH_FLAGS)

bench-others: everything $(VENV)/bench
	$(PYTHON) bench/others.py $(BUILD)/others
	$(IN_TREE) $(PYTHON) bench/race.py $(BUILD)/others --ingot $(BUILD)/ingot $(BENCH_FLAGS)

bench-int8: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO) resnet50 mobilenetv2 yolov5s minilm
	$(PYTHON) bench/quantize.py $(ZOO) $(ZOO)-int8
	$(IN_TREE) $(PYTHON) bench/race_int8.py $(ZOO) $(ZOO)-int8 --ingot $(BUILD)/ingot $(BENCH_FLAGS)

bench-trained: everything $(VENV)/bench
	$(PYTHON) tests/trained/export.py $(BUILD)/exported
	PYTHONPATH=$(BUILD)/python:tests/trained \
	    $(PYTHON) bench/trained.py $(BUILD)/trained $(BUILD)/published $(BUILD)/exported
	$(IN_TREE) $(PYTHON) bench/race.py $(BUILD)/trained --ingot $(BUILD)/ingot $(BENCH_FLAGS)
	$(PYTHON) bench/reference_share.py $(BUILD)/trained --ingot $(BUILD)/ingot

.PHONY: bench-startup bench-shapes bench-service

bench-startup: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO)
	$(IN_TREE) $(PYTHON) bench/startup.py $(ZOO) $(BENCH_FLAGS)

bench-shapes: everything $(VENV)/bench
	$(PYTHON) bench/dynamic.py $(BUILD)/dynamic
	$(PYTHON) tests/trained/export.py $(BUILD)/exported
	$(IN_TREE) $(PYTHON) bench/shapes.py $(BUILD)/dynamic \
	    --gpt2 $(BUILD)/exported/gpt2_dynamo/model.onnx $(BENCH_FLAGS)

bench-service: everything $(VENV)/bench
	$(PYTHON) bench/dynamic.py $(BUILD)/dynamic
	$(IN_TREE) $(PYTHON) bench/service.py $(BUILD)/dynamic $(BENCH_FLAGS)

.PHONY: bench-precision trained-int8

bench-precision: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO)
	$(IN_TREE) $(PYTHON) bench/precision.py $(ZOO) --ingot $(BUILD)/ingot $(BENCH_FLAGS)

trained-int8: everything $(VENV)/bench
	$(IN_TREE) $(PYTHON) tests/trained/quality.py $(BUILD)/quality

.PHONY: bench-call bench-weights bench-packages

bench-call: everything
	$(IN_TREE) $(PYTHON) bench/call.py

bench-weights: everything
	$(IN_TREE) $(PYTHON) bench/weights.py $(BENCH_FLAGS)

bench-packages: everything $(BUILD)/environments/packages/ready
	PYTHONPATH=$(abspath $(BUILD))/python:tests/integrations/packages \
	    $(BUILD)/environments/packages/bin/python bench/packages.py $(BUILD)/packages $(BENCH_FLAGS)

trained: everything $(VENV)/bench
	$(IN_TREE) $(PYTHON) tests/trained/published.py $(BUILD)/published
	$(PYTHON) tests/trained/export.py $(BUILD)/exported
	$(BUILD)/ingot verify $(BUILD)/exported

# `make integration-NAME` tests tests/integrations/NAME, in an environment of its own.
INTEGRATION_PYTHON = $(abspath $(BUILD))/environments/$*/bin/python
.PRECIOUS: $(BUILD)/environments/%/ready

$(BUILD)/environments/%/ready: tests/integrations/%/requirements.txt
	python3 -m venv $(@D)
	$(INTEGRATION_PYTHON) -m pip install --quiet -r $<
	touch $@

integration-%: everything $(BUILD)/environments/%/ready
	$(IN_TREE) $(ISOLATE) $(INTEGRATION_PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/integrations/$*

# Ray contacts cloud metadata addresses by itself, so it gets a network of loopback alone.
integration-ray: ISOLATE = unshare --net --map-root-user \
    sh -c 'PATH=$$PATH:/usr/sbin:/sbin ip link set lo up && exec "$$@"' sh

.PHONY: dist integration-packaging
PACKAGING = $(abspath $(BUILD))/environments/packaging/bin

dist: $(BUILD)/environments/packaging/ready
	PATH="$(PACKAGING):$$PATH" scripts/make_dist.sh dist

# It builds ingot itself, in every way that a user may.
integration-packaging: $(BUILD)/environments/packaging/ready
	$(PACKAGING)/python -m pytest -q $(PYTEST_FLAGS) tests/integrations/packaging

fuzz: everything
	$(IN_TREE) $(PYTHON) tests/fuzz/random_graphs.py

.PHONY: fuzzers test-bad-input fuzz-bad-input
FUZZERS = $(BUILD)-fuzzers
FUZZ_SECONDS ?= 1200
# The fuzzers have only AVX2's kernels, or NEON's, so the engines that they start from must too.
FUZZ_PYTHON = $(IN_TREE):tests:tests/python:tests/fuzz:tests/fuzzers $(NVRTC) \
              INGOT_ISA=avx2 $(PYTHON)

fuzzers: everything
	cmake -S . -B $(FUZZERS) -DINGOT_FUZZ=ON -DCMAKE_C_COMPILER=clang $(CMAKE_FLAGS)
	cmake --build $(FUZZERS) -j $(JOBS) --target fuzzers

test-bad-input: fuzzers
	$(FUZZ_PYTHON) tests/fuzzers/run.py $(FUZZERS) $(FUZZ_TARGETS)

$(FUZZERS)/tested-models: | fuzzers
	$(FUZZ_PYTHON) -m pytest -q -p seeds --keep-models=$@.part -m 'not unsanitized' \
	    $$(grep -lE '^from (support|one_node|rewriting) ' tests/python/test_*.py | grep -v _gpu_)
	mv $@.part $@

fuzz-bad-input: fuzzers $(FUZZERS)/tested-models
	$(FUZZ_PYTHON) tests/fuzzers/run.py $(FUZZERS) $(FUZZ_TARGETS) --seconds=$(FUZZ_SECONDS)

gpu-models: everything
	$(IN_TREE) $(NVRTC) INGOT_TEST_LONG=1 $(PYTHON) -m pytest -q tests/python/test_gpu_models.py

TARGETS ?= sm_50 sm_61 sm_72 sm_75 sm_80 sm_87 sm_89 sm_90 sm_120

gpu-compile: everything
	cd $(BUILD) && $(NVRTC) INGOT_TEST_NEEDS_NVRTC=1 INGOT_TEST_TARGETS="$(TARGETS)" \
	    INGOT_TEST_SOURCES=$(SOURCES) ctest -j $(JOBS) --output-on-failure --timeout 7200 \
	    -R test_cuda_ -E 'binding|compile|device|engines'

ZOO_TARGETS ?= sm_90
ZOO_PRECISIONS ?= tf32 fp16

gpu-zoo: everything $(VENV)/bench
	$(PYTHON) bench/zoo.py $(ZOO)
	$(NVRTC) $(BUILD)/tests/check_zoo "$(ZOO_TARGETS)" "$(ZOO_PRECISIONS)" \
	    $$(dirname $(ZOO)/*/model.onnx)

gpu-conformance: everything
	$(IN_TREE) $(NVRTC) INGOT_TEST_NEEDS_NVRTC=1 INGOT_TEST_EVERY=1 \
	    $(PYTHON) -m pytest -q -s tests/python/test_gpu_conformance.py

# These must also work on an offline machine that has a current bundle and cannot build one.
BUNDLE ?= $(BUILD)-bundle
SYSTEM_PYTHON = $(shell python3 -c 'import numpy, onnx' 2>/dev/null && echo python3)
GPU_PYTHON ?= $(if $(wildcard $(VENV)/bench),$(PYTHON),$(or $(SYSTEM_PYTHON),$(PYTHON)))
IN_BUNDLE = $(NVRTC) INGOT_BUILD=$(abspath $(BUNDLE)) PYTHONPATH=$(abspath bench) $(GPU_PYTHON)

gpu-bundle: everything
	$(PYTHON) scripts/bundle.py $(BUNDLE) --from $(BUILD)

current-bundle:
	$(GPU_PYTHON) scripts/bundle.py $(BUNDLE) || $(MAKE) gpu-bundle

gpu-check: current-bundle
	$(IN_BUNDLE) tests/gpu/check.py --zoo $(ZOO) $(GPU_FLAGS)

gpu-bench: current-bundle
	$(IN_BUNDLE) bench/gpu_race.py --zoo $(ZOO) $(GPU_FLAGS)

include cmake/ports.mk

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-threads $(FUZZERS) $(BUNDLE) $(PORT_BUILDS)
