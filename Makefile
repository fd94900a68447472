PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

# The tests start hundreds of processes, each of which would otherwise compile stepmark again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install

demo: install
	$(BIN)/stepmark demo $(ARGS)

test: .venv/installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint --no-config --rules-include=no-undef --rules-exclude=no-control-regex dashboard

install: .venv/installed-dev

# Each names an extra of pyproject.toml. `dev` includes `test`.
.venv/installed-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stepmark needs Python 3.11 or newer. Name one: make demo PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing stepmark into .venv. The first time takes a minute or two."
	@# The pip that comes with Python 3.11 takes twice as long over the rest.
	$(PIP_INSTALL) --upgrade pip
	$(PIP_INSTALL) --editable '.[$*]'
	@# pip would compile on one core, and much that is seldom imported. Like pip, pass over a file that does not compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/(tests|altair|dask/(array|dataframe)|mypyc?|pip|plotly/graph_objs|pygments/lexers)/' .venv/lib || true
	@touch $@ .venv/installed-test
