PYTHON ?= python3
BIN := .venv/bin
# Installed first and by name, so that no other package chooses its build.
TORCH := $(shell grep '^torch==' constraints.txt)
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install run test test-slow lint

install: .venv/installed

run: install
	$(BIN)/pipeline run

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Also needs PostgreSQL's server and Chromium; .ci/run names the packages.
test-slow: .venv/installed-slow
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) $(TORCH)
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/installed-slow: .venv/installed
	$(INSTALL) --editable '.[slow-tests]'
	touch $@
