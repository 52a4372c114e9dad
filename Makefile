PYTHON ?= python3
BIN := .venv/bin
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: test demo format golden lock

test: .venv/installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo/run.py

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Rewrites the golden files and the generated pages; review the diff.
golden: .venv/installed
	UPDATE_GOLDEN=1 $(BIN)/pytest -q -n auto

lock:
	$(COMPILE) pyproject.toml -o requirements/runtime.txt
	echo uv | $(COMPILE) - -o requirements/installer.txt
	$(COMPILE) pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	$(COMPILE) pyproject.toml requirements/demo.in -c requirements/runtime.txt -o requirements/demo.txt

.venv/installed: requirements/dev.txt
.venv-demo/installed: requirements/demo.txt
.venv/installed .venv-demo/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps -r $<
	$(@D)/bin/pip install --quiet --no-deps --editable .
	touch $@
