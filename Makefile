# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV := .venv
INSTALL := $(VENV)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# Python then compiles only the modules that are imported, and each of them once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test demo lint

test: $(VENV)/.with-test
	$(VENV)/bin/python -m pytest

demo: $(VENV)/.installed
	$(VENV)/bin/python examples/demo/main.py demo-output

lint: $(VENV)/.with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
