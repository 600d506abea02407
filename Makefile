PYTHON ?= python3
FUZZ_SCALE ?= 30
FUZZ_SEED ?= $(shell date +%s)
BIN := .venv/bin
CPP := $(wildcard cpp/*.h cpp/*/*.h cpp/*/*.cpp)
BUILD_INPUTS := setup.py pyproject.toml constraints.txt $(CPP) $(wildcard proto/*/*/*.proto)
# Most of what is installed is never imported, so byte-compiling it all would waste a minute.
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile \
  --constraint constraints.txt
PRINT_EXTRA := import sys, tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
  print(*project["optional-dependencies"][sys.argv[1]])
# What is imported must then be cached, since the tests start dozens of processes.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(PATH):$(CURDIR)/.tools/bin:$(CURDIR)/$(BIN)

.PHONY: install install-chat install-deep tools demo test test-quick pytest bench lint format check-install sanitize fuzz clean

install: .venv/installed

install-chat: .venv/installed-chat

install-deep: .venv/installed-deep

demo: install
	$(BIN)/shunlu demo

test: lint pytest

# By file, so that no file's servers and models are set up twice.
pytest: .venv/installed-dev tools
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# With no NAME, it lists the benchmarks.
bench: .venv/installed-dev tools
	@$(BIN)/python -m benchmarks $(NAME) $(if $(NAME),$(DATA))

test-quick: .venv/installed-dev
	$(BIN)/python -m pytest -p tests.quick --quick -n auto --maxprocesses 4 --dist loadfile -rfE

tools:
	scripts/install-tools

check-install:
	scripts/check-install $(PYTHONS)

sanitize: sanitize-address sanitize-thread

fuzz: build/sanitize/address/package
	FUZZ_SCALE=$(FUZZ_SCALE) FUZZ_SEED=$(FUZZ_SEED) $(call sanitized_pytest,address) tests/fuzz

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
	rm -rf .venv .tools tests/node/node_modules build demo server/shunlu/v1 server/shunlu/*.so

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo 'shunlu needs Python 3.11 or later. Name one: make PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/pip
	@command -v $(firstword $(CXX)) >/dev/null || { cat cpp/no_compiler.txt; exit 1; }
	@echo 'Installing shunlu and compiling its core. This takes a minute or two.'
	$(PIP) --editable .
	@touch $@

# Asking pip for `.[deep]` would compile the core again, so this names what the extra holds.
.venv/installed-chat .venv/installed-deep: .venv/installed-%: .venv/installed
	$(PIP) $$($(BIN)/python -c '$(PRINT_EXTRA)' $*)
	@touch $@

.venv/installed-dev: .venv/installed-deep requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	@touch $@

include cpp/sanitize.mk
