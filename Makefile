PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv has an environment of its own, because it supplies the Python version of $(VENV).
UV := .venv-uv/bin/uv
# The fault tests mostly wait, so two processes halve the time even on two cores.
PYTEST_FLAGS ?= -n 2 --dist loadscope

.PHONY: run test test-compose test-install lint bench soak lock

run: $(VENV)/requirements.installed  ## Start Redis, the workers and the API, and run the demo
	$(BIN)/regfit up --demo

test: $(VENV)/requirements-dev.installed  ## Everything that needs neither Docker nor a download
	$(BIN)/pytest $(PYTEST_FLAGS)

test-compose: $(VENV)/requirements-dev.installed  ## Build the image and test the compose stack
	$(BIN)/pytest -m compose tests/system/compose

test-install: $(VENV)/requirements-dev.installed  ## Install from a wheel and from git, and run the demo
	$(BIN)/pytest -m install tests/system/install

lint: $(VENV)/requirements-dev.installed  ## Style, types and import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/requirements-dev.installed  ## Time regfit beside its peers; PARTS="solvers" for some
	$(BIN)/python -m benchmarks $(PARTS)

soak: $(VENV)/requirements-dev.installed  ## Thousands of jobs under random faults
	$(BIN)/python -m tests.system.faults.soak --jobs 5000 --faults 100

# What runs in production is locked to the versions that the tests run on.
LOCK = $(UV) pip compile pyproject.toml --quiet --universal --upgrade \
	--python-version $(shell cat .python-version) --no-annotate --custom-compile-command "make lock"

lock: | $(UV)  ## Lock every library at its latest release
	$(LOCK) --extra dev --output-file requirements-dev.txt
	$(LOCK) --constraints requirements-dev.txt --output-file requirements.txt

$(VENV)/%.installed: %.txt pyproject.toml $(VENV)/pyvenv.cfg
	$(UV) pip install --quiet --python $(VENV) --requirements $< --editable .
	@touch $@

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet --disable-pip-version-check --constraint requirements-dev.txt uv
