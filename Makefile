PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# One thread each: the workers already fill the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

BENCHMARKS := bertscore pipeline beside_promptfoo store_growth ranking asking loading graph_census \
	report_size judging scaling

.PHONY: run ui install-dev test test-slow lint format bench constraints

run: $(VENV)/.installed ## Evaluate the bundled suite; ARGS="--config F" for another
	@$(BIN)/rag-eval run $(ARGS)

ui: $(VENV)/.installed ## Open Dagster on the runs of `make run`
	@$(BIN)/rag-eval ui $(ARGS)

install-dev: $(VENV)/.installed-dev

test: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-dev ## The tests that need a system service, or take long
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: $(VENV)/.installed-dev ## Every speed goal, each beside its yardstick; keep the machine quiet
	@missed=0; for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python -m benchmarks.$$name || missed=1; \
	done; exit $$missed

constraints: ## Record the versions in .venv as the tested ones
	@echo "# The versions that the tests ran with. Rewrite it with 'make constraints'." > constraints.txt
	$(BIN)/python -m pip list --format=freeze --exclude-editable --exclude pip | sed 's/+.*//' >> constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 13) else \
		"This needs Python 3.11 to 3.13. Name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

# TORCH=cpu spares Linux several GB of CUDA libraries.
INSTALL_TORCH = $(if $(TORCH),$(BIN)/python -m rag_eval_pipeline.cli.ci_install --torch $(TORCH),true)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time takes a few minutes." >&2
	@($(INSTALL_TORCH)) >&2
	@$(PIP) --editable . >&2
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV), with the test tools; the first time takes a few minutes." >&2
	@($(INSTALL_TORCH)) >&2
	@$(PIP) --editable '.[dev]' >&2
	@touch $@ $(VENV)/.installed
