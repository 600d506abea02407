PYTHON ?= python3
BIN := .venv/bin
CPP := $(wildcard cpp/*.h cpp/*/*.h cpp/*/*.cpp)
BUILD_INPUTS := setup.py pyproject.toml constraints.txt $(CPP) $(wildcard proto/*/*/*.proto)
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo test lint format clean

install: .venv/installed

demo: install
	$(BIN)/shunlu demo

test: lint
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CPP)

clean:
	rm -rf .venv build demo server/shunlu/v1 server/shunlu/*.so

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo 'shunlu needs Python 3.11 or later. Name one: make PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/pip
	@command -v $(firstword $(CXX)) >/dev/null || { cat cpp/no_compiler.txt; exit 1; }
	@echo 'Installing shunlu and compiling its core. This takes a minute or two.'
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	@touch $@
