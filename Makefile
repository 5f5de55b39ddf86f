PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
PACKAGES := wire common media analysis drawing web handlers workflows client local packing \
	server watch search evaluation tuning scripts

.PHONY: setup demo test test-quick test-release lint serve bench bench-gpu soak java test-tools

setup: .venv/ready java

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Framelane needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[server,dev,ray,mqtt,openvino]"
	@# mypy and editors cannot follow package-dir, so each folder is linked under its real name.
	mkdir -p .venv/links/framelane
	for name in $(PACKAGES); do ln -sfn ../../../$$name .venv/links/framelane/$$name; done
	$(BIN)/python -c 'import os, sysconfig; print(os.path.abspath(".venv/links"), file=open(sysconfig.get_path("purelib") + "/framelane-links.pth", "w"))'
	touch $@

java:
	@sh scripts/install_tools.sh java

test-tools:
	@sh scripts/install_tools.sh tests

demo: setup
	$(BIN)/python examples/demo.py $(if $(VIDEO),"$(VIDEO)")

PYTEST := PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

test: setup test-tools
	$(PYTEST)

test-quick: .venv/ready test-tools
	$(PYTEST) -m "not heavy and not release and not slow"

test-release: setup test-tools
	$(PYTEST) -m release

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

serve: setup
	$(BIN)/framelane serve

# The benchmarks start their servers with the tests' helpers.
MEASURE := PYTHONPATH=tests PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python
BENCH_STORE := .bench/store
BENCHMARKS ?= decoding memory shards jpegs agreement serving workflow streaming \
	tracking counting search events fleet fairness detector adaptive cost tuning

bench: setup
	@test -d "$(VIDEOS)" || { echo "Name a folder of videos: make bench VIDEOS=folder"; exit 1; }
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(if $(YOLOX),$(BIN)/pip install --quiet --no-deps --upgrade --target .bench/peers trackers==2.6.1 pydeprecate)
	$(MEASURE) benchmarks/run.py "$(VIDEOS)" --store $(BENCH_STORE) $(if $(YOLOX),--yolox "$(YOLOX)") \
		$(if $(MOTORWAY),--motorway "$(MOTORWAY)") $(BENCHMARKS)

# It installs nothing, so that it also runs on a machine with its own torch and no network.
bench-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) benchmarks/gpu.py $(if $(DRY_RUN),--dry-run)

soak: setup test-tools
	$(MEASURE) benchmarks/soak.py --engine torchserve
	$(MEASURE) benchmarks/soak.py --engine ray
	$(MEASURE) benchmarks/flood.py --engine torchserve
	$(MEASURE) benchmarks/flood.py --engine ray
	$(MEASURE) benchmarks/watch_soak.py
	@sh scripts/install_tools.sh firefox
	$(PYTEST) -m slow
