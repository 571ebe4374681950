PYTHON ?= python3
BIN := .venv/bin
DIST := dist
INSTALL = $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run install install-dev lint test test-full dist constraints

run: install
	$(BIN)/runyard-server up --demo $(ARGS)

install: .venv/.installed

install-dev: .venv/.installed-dev

test: install-dev
	$(BIN)/pytest -m "not full" -n 2 --dist loadfile $(ARGS)

test-full: install-dev
	$(BIN)/pytest $(ARGS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && $(BIN)/runyard-server makemigrations --check --dry-run --home "$$home"

# A wheel and an sdist each of runyard and runyard-client.
dist: install-dev
	$(BIN)/python -m build --outdir $(DIST) .
	$(BIN)/python -m build --outdir $(DIST) packaging/client

# Pins what .venv holds. torch loses its build suffix, so the pin fits CPU and CUDA builds alike.
constraints:
	{ echo "# The versions that the tests ran on. Rewritten by \`make constraints\`."; \
	  $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//'; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Runyard needs Python 3.11 or newer. Name one: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch .venv/.installed $@
