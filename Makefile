PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test-quick test test-hosts test-windows lint bench

demo: .venv/installed
	$(BIN)/loopbreak demo

test-quick: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m "not real_programs" tests/core tests/test_manual.py

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m "not real_programs"

test-hosts: .venv/installed-dev
	$(BIN)/python scripts/install_hosts.py
	$(BIN)/pytest -q -n 2 -m real_programs

# By hand, as root on Linux: see docs/windows.md.
test-windows: .venv/installed-dev
	$(BIN)/python scripts/wine.py -X utf8 -m pytest -q -p no:cacheprovider -m "(not real_programs and not git) or windows"

# TRACES names recorded runs for the first benchmark.
bench: .venv/installed-dev
	$(BIN)/python scripts/install_hosts.py
	$(BIN)/python benchmarks/in_process.py $(TRACES)
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/stores.py
	$(BIN)/python benchmarks/hook_process.py
	$(BIN)/python benchmarks/budgets.py
	$(BIN)/python benchmarks/claude_code_run.py
	$(BIN)/python benchmarks/adapters.py
	$(BIN)/python benchmarks/gateway.py
	$(BIN)/python benchmarks/scan_scale.py
	$(BIN)/python benchmarks/commands.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --group dev
	touch $@
