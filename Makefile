PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
# The GPU targets use the packages that are already installed, and the source in this checkout.
IN_PLACE = PYTHONPATH=$(CURDIR)/core:$(CURDIR)/cli $(PYTHON)

.PHONY: install demo test lint docs parity bench mutate test-lowest test-arm test-cuda-install test-gpu bench-gpu clean

install: $(VENV)/installed

demo: install
	$(VENV)/bin/preshape resize samples/photos -o out/small --size 224 --masks samples/masks
	$(VENV)/bin/preshape pad samples/array.npy -o out/padded --pad 1:1,2:2 --mode symmetric
	$(VENV)/bin/preshape frame samples/speech.wav -o out/frames --length 25ms --step 10ms --pad-end
	$(VENV)/bin/preshape nms samples/boxes.json -o out/clean
	$(VENV)/bin/preshape prepare samples/photos -o out/inputs.npy --stack --model imagenet

test: $(VENV)/developing
	$(VENV)/bin/pytest -q -n auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

docs: install
	$(VENV)/bin/python -m tests.docs.command_reference
	$(VENV)/bin/python -m tests.docs.rules_picture

parity: $(PEERS)/peers
	$(PEERS)/bin/pytest -q tests/parity
	$(PEERS)/bin/python -m tests.parity.write_golden
	$(PEERS)/bin/python -m tests.parity.write_models
	$(PEERS)/bin/python -m tests.parity.test_sahi
	$(PEERS)/bin/python -m tests.parity.test_rasters
	$(PEERS)/bin/python -m tests.parity.test_decoding
	$(PEERS)/bin/python -m tests.parity.test_identify record
	$(PEERS)/bin/python -m tests.parity.write_speech_golden

bench: $(PEERS)/peers
	$(PEERS)/bin/python -m compileall -q core cli
	$(PEERS)/bin/python -m benchmarks $(SECTIONS)

# The long form of the tests that damage a file of each format, within 4 GB and ten minutes of CPU time.
MUTATIONS ?= 1000
mutate: $(VENV)/developing
	ulimit -v 4000000; ulimit -t 600; MUTATIONS=$(MUTATIONS) $(VENV)/bin/pytest -q tests/io/test_mutation_*.py

# The suite with the lowest versions that pyproject.toml admits, and a Click as old as that Typer.
test-lowest: install
	$(VENV)/bin/pip install -q uv
	$(VENV)/bin/uv venv -q --clear --python $(PYTHON) build/lowest
	$(VENV)/bin/uv pip install -q --python build/lowest --resolution lowest-direct -e '.[dask]' --group test --group ptx 'click>=8.1.8'
	build/lowest/bin/pytest -q -n auto --maxprocesses 8 --dist worksteal

# The golden answers on the `cpu` device of an emulated Neoverse N1. It needs Debian on x86-64, and micromamba.
ARM = $(CURDIR)/build/arm
ARM_TESTS ?= tests/library/test_golden.py --device cpu
test-arm: $(ARM)/installed
	PYTHONPATH=core:cli:$(ARM)/packages OPENBLAS_NUM_THREADS=1 NUMBA_CACHE_DIR=$(ARM)/kernels \
	NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+fp-armv8,+dotprod,+fullfp16 \
	$(ARM)/debian/usr/bin/qemu-aarch64-static -cpu neoverse-n1 -L $(ARM)/debian/usr/aarch64-linux-gnu \
	$(ARM)/python/bin/python3.12 -m pytest -q $(ARM_TESTS)

$(ARM)/installed: pyproject.toml | $(VENV)/bin/pip
	rm -rf $(ARM) && mkdir -p $(ARM)
	cd $(ARM) && apt-get download qemu-user-static libc6-arm64-cross && ls *.deb | xargs -I{} dpkg-deb -x {} debian
	micromamba create -qy -p $(ARM)/python -c conda-forge --platform linux-aarch64 python=3.12 libstdcxx
	$(VENV)/bin/pip install -q uv
	$(VENV)/bin/uv pip install -q --target $(ARM)/packages --only-binary :all: --python-version 3.12 \
		--python-platform aarch64-manylinux_2_28 -r pyproject.toml pytest hypothesis
	touch $@

# The cuda extras beside each torch's pins, in both orders. It needs no GPU, and does not download torch.
test-cuda-install: install
	$(VENV)/bin/pip install -q uv
	$(VENV)/bin/python -m tests.cuda.installs $(TORCH)

test-gpu:
	$(IN_PLACE) -m pytest -q --device cuda

bench-gpu:
	$(IN_PLACE) -m benchmarks.gpu

clean:
	rm -rf build out $(VENV) $(PEERS)

$(VENV)/bin/pip $(PEERS)/bin/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)
	$(@D)/python -m pip install -q 'pip>=25.1'

$(VENV)/installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install -q -e .
	touch $@

$(VENV)/developing: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install -q -e '.[dask]' --group test --group ptx --group lint
	touch $@ $(VENV)/installed

$(PEERS)/peers: pyproject.toml | $(PEERS)/bin/pip
	$(PEERS)/bin/python -m pip install -q -e '.[dask]' --group test --group peers
	touch $@
