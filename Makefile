# Needs only Python 3.11 or later, Git and make. Each target installs what it needs into .venv.
PYTHON ?= python3
UV ?= uv
LOCAL_MODEL ?= .local-model
RULES := tests/protocol tests/ledger tests/chat
BIN := .venv/bin
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: help run demo test test-fast lint lock programs chaos month money bench local-model install install-dev python
.NOTPARALLEL:

help:
	@echo "make run          start Crewline: on Telegram if there is a token, else in this terminal"
	@echo "make demo         watch scripted agents; needs no key"
	@echo "make test         run the tests; ARGS=... goes to pytest"
	@echo "make test-fast    run only the rules, on SQLite"
	@echo "make programs     install the real programs that some tests run; needs npm"
	@echo "make lint         check style, types and imports"
	@echo "make lock         rewrite the lock files; needs uv"
	@echo "make chaos        kill, freeze and cut off real processes, and check that nothing is lost"
	@echo "make month        run 30 days of a small business, with outages, in minutes"
	@echo "make money        try the money gate with 100,000 random operations"
	@echo "make bench        measure Crewline beside four durable engines"
	@echo "make local-model  try a real local model in each dialect, and as the lead; downloads about 3.5 GB"

# With exec, the SIGTERM that make passes on reaches the program and not a shell.
run: install
	@exec $(BIN)/crewline

demo: install
	@exec $(BIN)/crewline demo

test: install-dev
	exec $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-fast: install-dev
	exec $(BIN)/python -m pytest -n logical --maxprocesses 8 --dist worksteal -k "not postgres" $(RULES) $(ARGS)

programs: tests/npm/node_modules/.package-lock.json

tests/npm/node_modules/.package-lock.json: tests/npm/package-lock.json
	cd tests/npm && npm ci --ignore-scripts

lint: install-dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

lock:
	@command -v $(UV) >/dev/null || { echo "make lock needs uv. Install it, or name it with UV=/path/to/uv." >&2; exit 1; }
	$(COMPILE) $(ARGS) pyproject.toml -o requirements.lock
	$(COMPILE) $(ARGS) pyproject.toml --extra dev -c requirements.lock -o requirements-dev.lock
	$(COMPILE) $(ARGS) benchmarks/requirements.in -o benchmarks/requirements.lock
	@! grep -n '://' *.lock benchmarks/*.lock || { echo "A lock file must hold no URL." >&2; exit 1; }

chaos: install-dev
	@exec $(BIN)/python -m tests.chaos $(ARGS)

month: install-dev
	@exec $(BIN)/python -m tests.month $(ARGS)

money: install-dev
	@exec $(BIN)/python -m tests.bank $(ARGS)

bench: install-dev
	@test -x .venv-peers/bin/python || $(PYTHON) -m venv .venv-peers
	@.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check -r benchmarks/requirements.lock
	@exec $(BIN)/python -m benchmarks $(ARGS)

local-model: install-dev
	@$(BIN)/python -m scripts.local_model_trial "$(LOCAL_MODEL)"
	@exec $(BIN)/python -m scripts.local_model_requests "$(LOCAL_MODEL)"

install: python
	@exec $(PYTHON) scripts/install.py requirements.lock

install-dev: python
	@exec $(PYTHON) scripts/install.py requirements-dev.lock

python:
	@command -v $(PYTHON) >/dev/null || { echo "There is no $(PYTHON). Install Python 3.11 or later, or name it with PYTHON=..." >&2; exit 1; }
