# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# Quarto from the PATH, or else from conda-forge.
QUARTO := quarto
ifeq ($(shell command -v quarto),)
QUARTO_ENV := .quarto-env
QUARTO := micromamba run --prefix $(CURDIR)/.quarto-env quarto
endif

.PHONY: demo test lint lab export refresh docs test-site test-package

demo: .venv/.user
	$(BIN)/ppcnb compare ishigami --train 50 --out out/demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/.dev
	$(BIN)/jupyter lab nbs

export: .venv/.dev
	find ppcnb -name '*.py' ! -name __main__.py -delete
	$(BIN)/nbdev-export
	$(BIN)/python tools/readme.py

# Runs notebooks and stores their outputs: all of them, or NB="nbs/a.ipynb nbs/b.ipynb".
refresh: export
	$(BIN)/python tools/notebooks.py $(NB)
	$(BIN)/python tools/readme.py

# Renders the site. After that, NB="nbs/a.ipynb nbs/b.ipynb" renders only those pages again.
docs: .venv/.dev $(QUARTO_ENV)
	$(BIN)/python tools/book.py --quarto '$(QUARTO)' $(NB)

test-site: docs
	$(BIN)/pytest tests/release/check_site.py tests/release/check_phones.py tests/release/check_guides.py

test-package: .venv/.dev
	$(BIN)/pytest tests/release/check_package.py

.quarto-env:
	@command -v micromamba >/dev/null || { echo "The site needs quarto or micromamba on the PATH."; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge 'quarto=1.9.38'

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "The pinned versions need Python 3.11 to 3.14: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.user: settings.ini constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: settings.ini constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.user
