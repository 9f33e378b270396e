# Every target does its own set-up. It needs Python 3.11+, Rust and make.
PYTHON ?= python3
BUILD ?= $(CURDIR)/.build
export CARGO_TARGET_DIR ?= $(BUILD)/target

DEV := $(BUILD)/dev/bin
DEMO := $(BUILD)/demo/bin
WHEELS := $(BUILD)/wheels

.NOTPARALLEL:
.PHONY: demo test lint bench bench-python bench-core bench-quick bench-scale wheel develop notices

demo: wheel $(BUILD)/demo/ready
	$(DEMO)/pip install --quiet --force-reinstall --no-deps $(WHEELS)/*.whl
	$(DEMO)/pip install --quiet $(WHEELS)/*.whl
	mkdir -p $(BUILD)/charts
	cd $(BUILD)/charts && for example in $(CURDIR)/examples/*.py; do $(DEMO)/python $$example || exit 1; done
	@echo "The charts are in $(BUILD)/charts"

test: develop $(BUILD)/test.ready
	cargo test --locked -p polars-bayes-core
	$(DEV)/pytest

lint: $(BUILD)/lint.ready $(BUILD)/test.ready
	cargo fmt --check
	PYO3_PYTHON=$(DEV)/python cargo clippy --locked --all-targets -- -D warnings
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	PYTHONPATH=python $(DEV)/lint-imports --no-cache

bench: bench-python bench-core

bench-python: develop $(BUILD)/bench.ready
	$(DEV)/python benches/run.py $(ARGS)

bench-core:
	cargo bench --locked -p polars-bayes-core

bench-quick:
	$(MAKE) bench-python ARGS="--quick $(ARGS)"

bench-scale: develop $(BUILD)/bench.ready
	$(DEV)/python benches/scale.py

wheel: $(BUILD)/build.ready
	rm -rf $(WHEELS)
	$(DEV)/maturin build --release --locked --interpreter $(DEV)/python --out $(WHEELS)

develop: $(BUILD)/build.ready
	VIRTUAL_ENV=$(BUILD)/dev $(DEV)/maturin develop --release --locked

# The licences of the crates inside the wheel. Run it whenever Cargo.lock changes.
notices:
	$(PYTHON) scripts/notices.py

# An environment, with a pip new enough for dependency groups.
.PRECIOUS: $(BUILD)/%/bin/pip
$(BUILD)/%/bin/pip:
	$(PYTHON) -m venv $(BUILD)/$*
	$(BUILD)/$*/bin/python -m pip install --quiet "pip>=25.1"

$(BUILD)/demo/ready: pyproject.toml | $(DEMO)/pip
	$(DEMO)/pip install --quiet --group examples
	touch $@

$(BUILD)/%.ready: pyproject.toml | $(DEV)/pip
	$(DEV)/pip install --quiet --group $*
	touch $@
