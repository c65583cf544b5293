PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1
INSTALL ?= $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: generate demo test pytest lint services chaos real-data bench bench-release bench-serve bench-drift bench-client bench-promise bench-explain bench-avro

demo: .venv/.runtime ## Simulated live traffic with an incident. Needs no services.
	@$(BIN)/monitor demo

test: lint pytest ## Lint, types and all tests. Fetches Kafka, Redis and Prometheus into .services/.

# There are more processes than two cores, because tests on real servers spend much time waiting.
pytest: .venv/.compiled
	$(BIN)/pytest --numprocesses=4 --dist=loadfile --no-loadscope-reorder --durations=10

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

services: .venv/.runtime ## Kafka and Redis on their usual loopback ports, until Ctrl-C.
	@$(BIN)/python -m tests.services

bench-drift: .venv/.dev ## False alarms and delays of the drift test, beside river's ADWIN.
	$(BIN)/python -m benchmarks.drift_real
	$(BIN)/python -m benchmarks.drift
	$(BIN)/python -m benchmarks.drift_cases
	$(BIN)/python -m benchmarks.error_rate

bench-client: .venv/.dev ## How long Client.decide takes.
	$(BIN)/python -m benchmarks.client

bench-promise: .venv/.dev ## Whether a promised error rate is kept, and how much is answered.
	$(BIN)/python -m benchmarks.promise

bench-explain: .venv/.dev ## Whether the right slice is named, beside SliceLine, and what tags cost.
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.explain

chaos: .venv/.dev ## Traffic through real workers while everything round them fails, on one Redis and on a cluster.
	$(BIN)/python -m benchmarks.chaos --seed $(SEED)
	$(BIN)/python -m benchmarks.chaos --seed $(SEED) --cluster

real-data: .venv/.dev ## Every row of the real data sets through replay and two workers.
	CONFIDENCE_MONITOR_WHOLE=1 $(BIN)/pytest tests/cli tests/integration -k real_data

bench: .venv/.dev .services/quix/.installed ## Speed and memory targets, on real Kafka and Redis.
	$(BIN)/python -m benchmarks.speed

bench-serve: .venv/.dev ## Fifty kills of `monitor serve` under load, and its speed beside a worker's.
	$(BIN)/python -m benchmarks.serve.kills
	$(BIN)/python -m benchmarks.serve.speed

bench-avro: .venv/.dev ## A worker on Avro and on JSON. Fails if Avro is under half as fast.
	$(BIN)/python -m benchmarks.schema_registry

bench-release: .venv/.dev ## The last release and this checkout in turns. Fails if this is 10% slower.
	$(BIN)/python -m benchmarks.speed.against_release

# Quix Streams pins its own pydantic, so it is kept apart.
.services/quix/.installed: benchmarks/speed/peers/quix-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

generate: .venv/.dev ## The dashboards, the Prometheus Operator's rules and docs/reference/.
	$(BIN)/python -m grafana.generate
	$(BIN)/python -m deploy.generate
	$(BIN)/python -m docs.generate

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or later is needed: name it with make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.runtime

# Otherwise each of pytest's processes compiles the same modules. The run itself reports any error.
.venv/.compiled: .venv/.dev
	-$(BIN)/pytest --collect-only >/dev/null
	@touch $@
