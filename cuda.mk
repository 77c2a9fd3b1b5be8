# The CUDA back end's checks; docs/cuda.md says what each covers.
BIN ?= .venv/bin
CUDA_TESTS = $(BIN)/python -m pytest tests/backends/cuda
ASAN = LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16
SANITIZER = compute-sanitizer --error-exitcode 1 --report-api-errors no

.PHONY: test-cuda-emulated test-cuda

# Needs g++ and the extra `test-cuda-emulated`. Numba's kernels are compiled by the first run,
# because they would compile several times slower under the sanitizer.
test-cuda-emulated:
	$(CUDA_TESTS) -m "not gpu" -k "test_compilation or test_limits or test_contract"
	$(ASAN) $(CUDA_TESTS) -m cuda_emulated -k "not test_compilation" --capture=sys

# Needs a GPU, the extra `cuda`, and compute-sanitizer from the CUDA toolkit.
test-cuda: export HORNBEAM_REQUIRE_GPU = 1
test-cuda:
	$(CUDA_TESTS) -m gpu
	$(SANITIZER) --tool memcheck $(CUDA_TESTS) -m gpu
	$(SANITIZER) --tool racecheck $(CUDA_TESTS) -m gpu -k "goss or test_ranking or in_one_bin or overflow"
