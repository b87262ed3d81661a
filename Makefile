PYTHON ?= python3
VENV ?= .venv
OUT ?= results
SEED ?= $(shell date +%Y%m%d)
PEERS ?= bench
BIN := $(VENV)/bin
KERNELS := bench -q --benchmark-quiet --benchmark-storage results/none --data ml-1m -k "lfm_fit or top_n or als_fit or euclid or nearest or kmeans"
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

bench: $(VENV)/has-$(PEERS)
	$(BIN)/pytest bench -q --benchmark-quiet $(ARGS)

bench-full: $(VENV)/has-bench
	mkdir -p $(OUT) results
	$(BIN)/pytest bench -q --benchmark-quiet --benchmark-autosave --full --seed $(SEED) \
		--page $(OUT)/benchmarks.md --report results/benchmarks.html
	$(MAKE) bench VENV=$(VENV)/lenskit PEERS=lenskit ARGS="--full -k LensKit --report results/lenskit.html"
	taskset -c 0 $(BIN)/pytest $(KERNELS) --report results/one-core.html
	$(AVX2) $(BIN)/pytest $(KERNELS) --report results/avx2.html
	$(BIN)/python -m bench.ceilings --out $(OUT)
	$(BIN)/python -m bench.experiments --seed $(SEED) --out $(OUT)
	$(BIN)/python -m bench.scaling --out $(OUT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
