PYTHON ?= python3
BIN := .venv/bin
ON_OLD_KAFKA := tests/kafka/test_broker_contract.py tests/kafka/test_end_to_end.py

PYTEST := $(BIN)/pytest --dist worksteal

# Many container images set this. Each of the processes that tests start would then compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-slow test-old-kafka test-image lint

demo: .venv/.sim
	@$(BIN)/adbandit-sim demo $(if $(FILE),"$(FILE)")

test: .venv/.dev
	$(PYTEST) --numprocesses 3 -m "not slow" $(ARGS)

test-fast: .venv/.dev
	$(PYTEST) --numprocesses 2 -m "not slow and not kafka and not statistical and not heavy" $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) --numprocesses 3 -m slow $(ARGS)

test-old-kafka: .venv/.dev
	$(PYTEST) --numprocesses 2 -m "not slow" --kafka 2.8.2 $(ON_OLD_KAFKA)
	$(PYTEST) --numprocesses 2 -m "not slow" --kafka 3.6.2 $(ON_OLD_KAFKA)

test-image: .venv/.dev
	@test "$$(id -u)" = 0 && command -v buildah && command -v debootstrap \
		|| { echo "make test-image needs root, and Debian's packages buildah and debootstrap." >&2; exit 1; }
	CI=1 $(BIN)/pytest tests/deploy/image_run.py $(ARGS)  # With CI set, a missing Kafka fails the test.

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/.sim: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "adbandit needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[sim,web]'
	@touch $@

.venv/.dev: .venv/.sim
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[registry,web]' --group dev
	@touch $@
