PYTHON ?= python3
# DGL 2.1.0 has no build for a Python after 3.11.
DGL_PYTHON ?= python3.11
SUITE ?= quick
PUBLISHED = results/local/published
# The suite's own runs once there are any, and until then the published ones.
LOGDIR ?= $(firstword $(wildcard results/local/$(SUITE)) $(PUBLISHED))

# CUDA 13 needs driver 580 or later, and compute capability 7.5 or later on every GPU.
CUDA_EXTRA = nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null \
	| LC_ALL=C awk -F, '$$1 + 0 >= 580 && $$2 + 0 >= 7.5 { supported++ } \
	END { print (NR && supported == NR ? "cuda" : "cuda12") }'
# JAX's build for this machine's accelerator, if it has one: cuda, cuda12, tpu or empty.
ACCELERATOR ?= $(shell if nvidia-smi -L 2>/dev/null | grep -q GPU; then $(CUDA_EXTRA); \
	elif grep -qsx 0x1ae0 /sys/class/accel/*/device/vendor /sys/bus/pci/drivers/vfio-pci/*/vendor; \
	then echo tpu; fi)

.PHONY: bench test test-slow test-all lint tensorboard peers peers-commands peers-gpu check-gpu compile-gpu scale publish pretrained

bench: .venv/installed
	.venv/bin/zoo bench --suite $(SUITE) $(ARGS)

test: .venv/installed
	JAX_PLATFORMS=cpu .venv/bin/pytest -q -n auto --maxprocesses 8 $(ARGS)

test-slow:
	$(MAKE) test ARGS='-m "slow and not exhaustive" $(ARGS)'

test-all:
	$(MAKE) test ARGS='-m "" $(ARGS)'

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

tensorboard: .venv/installed $(filter $(PUBLISHED),$(LOGDIR))
	.venv/bin/tensorboard --logdir "$(LOGDIR)" --host 127.0.0.1 $(ARGS)

peers: .venv/installed .venv-pyg/installed .venv-dgl/installed
	.venv-pyg/bin/pytest -q tests/peers
	.venv/bin/python -m harness.peers --pyg .venv-pyg/bin/python --dgl .venv-dgl/bin/python $(ARGS)

peers-commands: .venv/installed .venv-pyg/installed
	.venv/bin/python -m harness.peers.commands --pyg .venv-pyg/bin/python $(ARGS)

peers-gpu: .venv/installed .venv-pyg/installed
	.venv/bin/python -m harness.peers --pyg .venv-pyg/bin/python --device cuda $(ARGS)

check-gpu: .venv/installed .venv-pyg/installed
	.venv/bin/python -m harness.benchmarks.gpu_check --pyg .venv-pyg/bin/python $(ARGS)

compile-gpu: .venv/gpu-compile-installed
	.venv/bin/python -m harness.benchmarks.gpu_compile $(ARGS)

scale: .venv/installed
	.venv/bin/python -m harness.studies.scale $(ARGS)

publish: .venv/installed
	.venv/bin/zoo publish results/local/$(SUITE) $(ARGS)

pretrained: .venv/installed
	.venv/bin/python -m harness.pretraining $(ARGS)

$(PUBLISHED): results/paper/cells.json.gz | .venv/installed
	rm -rf $@
	.venv/bin/zoo restore results/paper --out $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[test,lint$(ACCELERATOR:%=,%)]"
	touch $@

.venv/gpu-compile-installed: .venv/installed
	.venv/bin/pip install -q -e ".[gpu-compile]"
	touch $@

.venv-pyg/installed: pyproject.toml harness/peers/requirements-pyg.txt
	$(PYTHON) -m venv .venv-pyg
	.venv-pyg/bin/pip install -q -e ".[test]" -r harness/peers/requirements-pyg.txt
	touch $@

.venv-dgl/installed: harness/peers/requirements-dgl.txt
	$(DGL_PYTHON) -m venv .venv-dgl
	.venv-dgl/bin/pip install -q -r $<
	touch $@
