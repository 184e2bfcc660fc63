PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: demo test lint docs bench accuracy ablation labeller thesis-tables

demo: .venv/with-core
	$(BIN)/hsb demo -o demo-out

test: .venv/with-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/with-lint node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

docs: .venv/with-core
	$(BIN)/python -m hsb_core.recipes.reference docs

bench: .venv/with-bench
	$(BIN)/python benchmarks/hot_loops.py
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/cores.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/objects.py
	$(BIN)/python benchmarks/stacks.py large

accuracy ablation labeller thesis-tables: .venv/with-bench
	$(BIN)/python benchmarks/$(subst -,_,$@).py

labeller: .venv/with-test  # For Playwright.

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
