PYTHON ?= python3
VENV ?= .venv
OUT ?= results
BIN := $(VENV)/bin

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
	$(BIN)/python -m bench.experiments --out $(OUT)
	$(BIN)/python -m bench.scaling --out $(OUT)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
