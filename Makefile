# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV := .venv
INSTALL := $(VENV)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# Python then compiles only the modules that are imported, and each of them once.
unexport PYTHONDONTWRITEBYTECODE

# Threads that spin while they wait would take the core of the other process.
PYTEST := OMP_WAIT_POLICY=passive $(VENV)/bin/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: test quick demo lint tools

test: $(VENV)/.with-test
	$(PYTEST)

quick: $(VENV)/.with-test
	$(PYTEST) -m "not slow"

demo: $(VENV)/.installed
	$(VENV)/bin/python examples/demo/main.py demo-output

lint: $(VENV)/.with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# All that `test` and `lint` need, in one run of pip.
tools:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[lint,test]'
	touch $(VENV)/.installed $(VENV)/.with-lint $(VENV)/.with-test

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
