PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# Tests start hundreds of processes, each of which would compile the center anew if no bytecode were kept.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --dist worksteal --maxprocesses 16

.PHONY: run demo install test test-fast test-long bundle lint bench messages requirements

run: install
	@exec $(BIN)/python manage.py serve $(ARGS)

demo: install
	@exec $(BIN)/python manage.py serve --demo $(ARGS)

install: .venv/installed

test: .venv/installed-dev $(if $(shell command -v npm),tests/node/node_modules)
	$(PYTEST) -n logical $(ARGS)

test-fast: .venv/installed-dev
	$(PYTEST) -n auto -m "not long and not end_to_end" $(ARGS)

test-long: .venv/installed-dev
	$(PYTEST) -n auto -m long --timeout 1200 $(ARGS)

bundle: $(BIN)/python
	@deploy/bundle.sh $(BIN)/python dist

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m bench $(ARGS)

# The compiled catalog is committed, so that installing needs no gettext.
messages: install
	$(BIN)/python manage.py makemessages -l zh_Hans --no-location --no-wrap --no-obsolete -i tests -i bench -i examples
	cd mcpcenter/locale/zh_Hans/LC_MESSAGES && msgfmt --check-format -o django.mo django.po

requirements: .venv/installed-dev
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --custom-compile-command "make requirements" \
		pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --custom-compile-command "make requirements" \
		pyproject.toml --extra dev -c requirements.txt --no-annotate -o requirements-dev.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt | $(BIN)/python
	$(PIP) install -r requirements.txt
	@touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(PIP) install -r requirements-dev.txt
	@touch $@

tests/node/node_modules: tests/node/package-lock.json
	cd tests/node && npm ci --no-audit --no-fund
	@touch $@
