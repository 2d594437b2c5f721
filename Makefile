PYTHON ?= python3
TRACES ?= ../shared/data/traces
HISTORY ?= ../shared/data/history
BIN := .venv/bin
TTNN ?= .venv-rig/venv/bin/python
INSTALL := -m pip install --quiet --disable-pip-version-check
UV_INSTALL := $(BIN)/uv pip install --quiet --python

.PHONY: example example-plan test lint rig actionlint peers bench bench-estimate bench-gate bench-plan bench-tune bench-sweep bench-history bench-models bench-detection bench-alerts bench-bisect bench-pages bench-site bench-mutation lock

example: .venv/installed
	@$(BIN)/python examples/decode.py build/made_up_decode.csv
	$(BIN)/tenspeed report build/made_up_decode.csv --html build/made_up_decode.html
	@$(BIN)/python examples/nights.py build --db build/made_up.db
	$(BIN)/tenspeed history import build/made_up_nights --db build/made_up.db
	$(BIN)/tenspeed history site --db build/made_up.db -o build/site

# A model in real ttnn, with no card. The rig has ttnn: 600 MB, on Linux and Python 3.12 or 3.10.
example-plan: rig
	$(BIN)/tenspeed plan --python $(TTNN) -o build/transformer -- examples/transformer.py
	$(BIN)/tenspeed report build/transformer --html build/transformer.html

# Where the rig cannot be installed, the tests that need it skip.
test: .venv/dev
	-@$(MAKE) --no-print-directory --silent rig
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Tenstorrent's profiler, with stand-ins for the card: 600 MB, on Linux and Python 3.12 or 3.10.
rig: .venv-rig/installed

# Needs micromamba.
actionlint: .venv-actionlint/bin

# The tools that tests and benchmarks compare with. They pin libraries of their own.
peers: .venv-peer/installed .venv-visualizer/installed

bench: .venv/installed .venv-peer/installed
	$(BIN)/python benchmarks/run.py $(TRACES) .venv-peer/bin/tt-perf-report

bench-estimate: .venv/installed
	$(BIN)/python benchmarks/estimate.py $(TRACES)

bench-gate: .venv/installed
	$(BIN)/python benchmarks/gate.py $(TRACES)

# WORKLOAD is a script to time in place of ours, and TTNN a Python that can run it.
bench-plan: rig
	$(BIN)/python benchmarks/plan.py $(TTNN) $(WORKLOAD)

# PLAN is a plan to take in place of the example's, and TTNN a Python that made it.
bench-tune: example-plan
	$(BIN)/python benchmarks/tune.py $(TTNN) $(or $(PLAN),build/transformer)

bench-sweep: rig
	. .venv-rig/env.sh && $(BIN)/python benchmarks/sweep.py

bench-history: .venv/installed
	$(BIN)/python benchmarks/history.py $(HISTORY)

bench-models: .venv/installed
	$(BIN)/python benchmarks/models.py

bench-detection: .venv/installed .venv-detectors/installed
	$(BIN)/python benchmarks/detection.py $(HISTORY) .venv-detectors/bin/python

bench-alerts: .venv/installed
	$(BIN)/python benchmarks/alerts.py $(HISTORY)

bench-bisect: .venv/installed
	$(BIN)/python benchmarks/bisection.py

# Needs Chromium.
bench-pages: .venv/dev
	$(BIN)/python benchmarks/pages.py $(TRACES)

bench-site: .venv/dev
	$(BIN)/tenspeed history import $(HISTORY) --db build/history.db
	$(BIN)/tenspeed history site --db build/history.db -o build/real_site
	$(BIN)/python benchmarks/dashboard.py build/real_site
	$(BIN)/python benchmarks/models.py build/models.db 0 365
	$(BIN)/tenspeed history site --db build/models.db -o build/models_site
	$(BIN)/python benchmarks/dashboard.py build/models_site

bench-mutation: .venv/mutation
	$(BIN)/python benchmarks/mutation.py

lock: .venv/dev
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.10 \
		--no-header --no-annotate --quiet --output-file requirements.txt

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint requirements.txt --editable .
	@touch $@

.venv/dev: .venv/installed
	$(BIN)/python $(INSTALL) --constraint requirements.txt uv
	$(UV_INSTALL) .venv --requirements requirements.txt
	@touch $@

.venv/mutation: .venv/dev
	$(BIN)/python $(INSTALL) --constraint requirements.txt cosmic-ray==8.9.0 coverage==7.18.0
	@touch $@

.venv-rig/installed: $(wildcard tests/rig/*.* tests/rig/setup tests/rig/bin/*) | .venv/dev
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/rig/setup .venv-rig
	@touch $@

.venv-actionlint/bin:
	micromamba create -q -y -p "$(CURDIR)/.venv-actionlint" -c conda-forge actionlint=1.7.12 shellcheck=0.11.0

.venv-detectors/installed:
	$(PYTHON) -m venv .venv-detectors
	.venv-detectors/bin/python $(INSTALL) apache-otava==0.8.0 asv==0.6.6 ruptures==1.1.10
	@touch $@

.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python $(INSTALL) tt-perf-report==1.4.1
	@touch $@

.venv-visualizer/installed: pyproject.toml | .venv/dev
	$(PYTHON) -m venv --without-pip .venv-visualizer
	$(UV_INSTALL) .venv-visualizer ttnn-visualizer==0.108.0 --editable .
	@touch $@
