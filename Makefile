PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
# Without bytecode, each worker would compile torch where PYTHONDONTWRITEBYTECODE is set.
INSTALL := $(UV) pip install --python .venv --compile-bytecode \
	--constraints constraints.txt --build-constraints constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test acceptance lint docs lock upgrade

demo: .venv/.installed
	$(BIN)/earmark run quick --out runs/demo

test: .venv/.installed-dev
	$(PYTEST) --ignore tests/acceptance

acceptance: .venv/.installed-dev
	$(PYTEST) tests/acceptance

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/.installed
	$(BIN)/python -m earmarkbench.registry.reference > docs/attacks.md

lock: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --group build --universal --no-annotate --quiet \
		--python-version $$(cat .python-version) --custom-compile-command "make upgrade" \
		--output-file constraints.txt $(LOCK_FLAGS)

upgrade:
	$(MAKE) lock LOCK_FLAGS=--upgrade
	$(MAKE) lint test

# Created from another directory, where pyenv does not demand the interpreter of .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet --constraint constraints.txt uv

# uv finds the interpreter that .python-version names, or downloads it.
.venv/.created: .python-version | $(UV)
	$(UV) venv --clear --seed --python $$(cat .python-version) .venv
	touch $@

.venv/.installed: pyproject.toml constraints.txt .venv/.created
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt .venv/.created
	$(INSTALL) --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@ .venv/.installed
