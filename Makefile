# Each target sets up all that it needs in .venv. It takes only make and Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin

.PHONY: demo test lint test-install constraints

demo: .venv/.local
	$(BIN)/dyetrace demo

test: lint
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

test-install: .venv/.dev
	bash tests/install.sh

# Pin the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv
	$(MAKE) .venv/.dev PINS=
	$(BIN)/pip freeze --exclude-editable > constraints.txt

PINS := --constraint constraints.txt

.venv/.local .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet $(PINS) --editable ".[$*]"
	touch $@

$(BIN)/pip:
	$(if $(PYTHON),,$(error dyetrace needs Python 3.11 or later. Name one: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv
