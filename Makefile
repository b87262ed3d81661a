PYTHON ?= python3
VENV ?= .venv
OUT ?= results
BIN := $(VENV)/bin
KERNELS := bench -q --benchmark-quiet --data ml-1m -k "cornac-32 or top_n or als_fit or euclid or nearest or kmeans"
AVX2 := NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt

.PHONY: demo test lint bench bench-full

demo: $(VENV)/has-plot
	$(BIN)/fastrec compare

test: $(VENV)/has-dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench
	$(BIN)/pytest bench -q --benchmark-quiet $(ARGS)

bench-full: $(VENV)/has-bench
	$(BIN)/pytest bench -q --benchmark-quiet --full --page $(OUT)/benchmarks.md\#main
	$(BIN)/pytest bench -q --benchmark-quiet --data odd --full --page $(OUT)/benchmarks.md\#odd
	taskset -c 0 $(BIN)/pytest $(KERNELS) --page $(OUT)/benchmarks.md\#one-thread
	$(AVX2) $(BIN)/pytest $(KERNELS) --page $(OUT)/benchmarks.md\#avx2
	$(BIN)/python -m bench.ceilings --out $(OUT)
	$(BIN)/python -m bench.experiments --out $(OUT)
	$(BIN)/python -m bench.scaling --out $(OUT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
