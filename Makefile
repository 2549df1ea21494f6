PYTHON ?= python3
BIN := .venv/bin
OUT ?= runs/$(shell date +%Y%m%d-%H%M%S)

.PHONY: scan test lint

scan: .venv/.installed
	$(BIN)/capsule-nav scan --out $(OUT)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile -m 'not real_time'
	OMP_NUM_THREADS=1 $(BIN)/pytest -m real_time

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-for-tests: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[ros,bench,train,test]'
	touch $@
