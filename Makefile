PYTHON ?= python3
BIN := .venv/bin
PACKAGES := wire media handlers workflows client scripts

.PHONY: setup demo test lint serve bench java test-tools

setup: .venv/ready java

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Framelane needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[server,dev,ray]"
	@# mypy and editors cannot follow package-dir, so each folder is linked under its real name.
	mkdir -p .venv/links/framelane
	for name in $(PACKAGES); do ln -sfn ../../../$$name .venv/links/framelane/$$name; done
	$(BIN)/python -c 'import os, sysconfig; print(os.path.abspath(".venv/links"), file=open(sysconfig.get_path("purelib") + "/framelane-links.pth", "w"))'
	touch $@

java:
	@sh scripts/install_tools.sh java

test-tools:
	@sh scripts/install_tools.sh tests

demo: setup
	$(BIN)/python examples/demo.py $(if $(VIDEO),"$(VIDEO)")

test: setup test-tools
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

serve: setup
	$(BIN)/framelane serve
