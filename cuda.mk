# The CUDA back end's checks; docs/cuda.md says what each covers.
CUDA ?= cuda13
CUDA_TESTS = $(BIN)/python -m pytest -q --no-skips tests/backends/cuda
ASAN = LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16
SANITIZER = compute-sanitizer --error-exitcode 1 --report-api-errors no

.PHONY: test-cuda-emulated test-cuda

# Needs g++. The first run compiles Numba's kernels, which is slow under the sanitizer.
test-cuda-emulated:
	$(CUDA_TESTS) -m "not gpu" -k "test_compilation or test_limits or test_contract"
	$(ASAN) $(CUDA_TESTS) -m cuda_emulated -k "not test_compilation" --capture=sys

# Needs a GPU, and compute-sanitizer from the CUDA toolkit.
test-cuda: $(VENV)/.has-test $(VENV)/.has-$(CUDA)
	$(CUDA_TESTS) -m gpu
	$(SANITIZER) --tool memcheck $(CUDA_TESTS) -m gpu
	$(SANITIZER) --tool racecheck $(CUDA_TESTS) -m gpu \
		-k "goss or ranking or one_bin or overflow or edges or many_bins or sparse_rows"
