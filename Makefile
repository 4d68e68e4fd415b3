PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-all lint

run: .venv/runtime
	$(BIN)/python manage.py serve $(ARGS)

test: .venv/development
	$(BIN)/pytest --numprocesses auto --dist worksteal -m "not slow" $(ARGS)

test-all: .venv/development
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	CXRWEB_DATA_DIR=.venv/lint-data $(BIN)/mypy
	$(BIN)/lint-imports

.venv/runtime: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "CXRweb needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing the dependencies, which takes a few minutes the first time."
	$(BIN)/pip install --quiet --requirement requirements.txt
	@touch $@

.venv/development: .venv/runtime requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements.txt --requirement requirements-dev.txt
	@touch $@
