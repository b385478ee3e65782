PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest/bin
PIP_INSTALL := pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/$(PIP_INSTALL) --constraint constraints.txt
INSTALL_LOWEST := $(LOWEST)/$(PIP_INSTALL) --constraint constraints-lowest.txt

.PHONY: install run test test-lowest test-slow lint

install: .venv/installed

run: install
	$(BIN)/pipeline run

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The same tests, on the oldest versions that pyproject.toml allows.
test-lowest: .venv-lowest/installed
	$(LOWEST)/pytest --numprocesses 2 --dist loadfile

# Also needs PostgreSQL's server and Chromium; .ci/run names the packages.
test-slow: .venv/installed-slow
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# torch is installed first and by its version, so that no other package chooses its build.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) $$(grep '^torch==' constraints.txt)
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/installed-slow: .venv/installed
	$(INSTALL) --editable '.[slow-tests]'
	touch $@

.venv-lowest/installed: pyproject.toml constraints-lowest.txt
	$(PYTHON) -m venv .venv-lowest
	$(INSTALL_LOWEST) $$(grep '^torch==' constraints-lowest.txt)
	$(INSTALL_LOWEST) --editable '.[tests]'
	touch $@
