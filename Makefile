PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# With PYTEST_FLAGS= the tests run in one process.
PYTEST_FLAGS ?= -q -n auto --maxprocesses 4 --dist loadfile
KERNEL_TESTS = tests/backends/cpu tests/data tests/boosting tests/model tests/columns/casts \
	tests/embedding/test_sgd.py

.PHONY: demo test test-engines test-tools test-checked lint benchmark
.PHONY: wheel compile-plan test-without-avx512 test-windows test-arm

demo: $(VENV)/.has-base
	$(BIN)/hornbeam fit examples/flights.csv --label delayed --model model.txt
	$(BIN)/hornbeam report --model model.txt --output report.html

# Tests that need Spark, Dask or MPI are skipped, with the reason, where that engine is absent.
test: $(VENV)/.has-test
	$(BIN)/hornbeam warm-up
	$(BIN)/python -m pytest $(PYTEST_FLAGS) -m "not engine and not cuda_emulated and not gpu and not tools"
	$(BIN)/python -m pytest -q -m engine $(ENGINE_FLAGS)

# Installs the engines (Spark also needs Java 17), and counts a skipped test as a failure.
test-engines: $(VENV)/.has-test $(VENV)/.has-test-engines
	$(BIN)/python -m pytest -q -m engine --no-skips

# Other libraries, such as MLflow, with Hornbeam in LightGBM's place.
test-tools: tools-venv
	$(VENV)/tools/bin/python -m hornbeam.as_lightgbm -m pytest -q --no-skips tests/tools

.PHONY: tools-venv
tools-venv:
	$(MAKE) VENV=$(VENV)/tools $(VENV)/tools/.has-test-tools

test-checked: export HORNBEAM_CHECKED = 1
test-checked: $(VENV)/.has-test
	$(BIN)/hornbeam warm-up
	$(BIN)/python -m pytest $(PYTEST_FLAGS) -m "not engine" $(KERNEL_TESTS)

# Kernels take other paths on a processor without AVX-512, and must grow the same trees.
test-without-avx512: export NUMBA_CPU_NAME = x86-64-v3
test-without-avx512: export NUMBA_CPU_FEATURES = +avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt
test-without-avx512: $(VENV)/.has-test
	$(BIN)/python -m tests.digests --threads 2
	$(BIN)/python -m tests.platforms.tour

# Under Wine and qemu, which are slow. CASES chooses among the pinned digests; by default all.
test-windows test-arm: test-%: $(VENV)/.has-test-platforms
	UV=$(BIN)/uv tests/platforms/$*.sh -m tests.digests $(CASES)
	UV=$(BIN)/uv tests/platforms/$*.sh -m tests.platforms.tour

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.training $(ARGS)

wheel: $(VENV)/.has-base
	$(BIN)/python -m tools.build_wheel

compile-plan: $(VENV)/.has-base
	$(BIN)/python -m tools.record_compile_plan

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

include cuda.mk
test-cuda-emulated: $(VENV)/.has-test-cuda-emulated
