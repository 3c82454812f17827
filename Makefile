PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test test-slow test-install test-all lint bench

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/cohortsmith demo

test: setup
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadfile

test-slow: setup
	COHORTSMITH_SAS7BDAT=$(abspath $(wildcard .haven/lib/R/library/haven/examples/iris.sas7bdat)) \
		$(BIN)/pytest -m slow --ignore tests/cluster --numprocesses 2 --dist loadfile

test-install: setup
	VENV=$(VENV) .ci/installs

test-all: test test-slow test-install test-cluster

# mypy checks the calls into Ray against Ray's own types.
lint: setup-cluster
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# BENCH holds data/bench/ and judge/. The peer gets an environment of its own, since its pins clash with ours.
BENCH ?= ../shared
PEER ?= .venv-peer

bench: setup $(PEER)/.installed
	$(BIN)/python benchmarks/fidelity.py $(BENCH)
	$(BIN)/python benchmarks/speed.py $(BENCH) $(PEER)/bin/python

$(PEER)/.installed:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet torch==2.13.0 accelerate datasets joblib json-repair opacus 'pandas<3' \
		peft 'psutil<6' pyarrow scikit-learn transformers
	$(PEER)/bin/pip install --quiet --no-deps mostlyai-engine==2.7.3
	touch $@

include cluster.mk
