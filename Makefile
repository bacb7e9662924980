# make demo [PHOTO=file]    run a kernel on a photograph, on every device and storage
# make test [MODELS=1]      run the tests; MODELS=1 adds PyTorch and the pretrained models;
#                           MODELS=all runs each real model on every backend, not on one
#                           VENDORS=1 adds Intel's OpenCL, Chromium, its WGSL compiler and Wine to the
#                           tests, and Intel's OpenCL to the demo; it needs npm and micromamba
#                           FULL=1 adds the slow repeats: each test of an op on every backend, and
#                           the kit and the ops on the stand-ins and on the example backends
# make lint                 check style, types and import layers
# make bench [SUITES=...]   measure against the peers and update the manual; BENCH=--small
#                           rehearses without a GPU

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := core $(wildcard plugins/*)
PROJECTS := pyproject.toml $(PACKAGES:%=%/pyproject.toml)
OTHERS := $(abspath $(VENV))/vendors
WITH_INTEL := OCL_ICD_FILENAMES=$(OTHERS)/intel/lib/libintelocl.so
ON_INTEL := tests/conformance/test_backends.py tests/conformance/test_differential.py \
	tests/conformance/test_random_effects.py \
	tests/conformance/test_barrier_paths.py tests/ops \
	tests/plugins/opencl tests/examples/test_demo.py tests/vendors/test_intel.py
RUN_TESTS := TENSEL_FULL=$(FULL) TENSEL_MODELS=$(MODELS) $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test lint bench drivers

demo: $(VENV)/.demo $(if $(VENDORS),$(OTHERS)/.intel)
	@$(BIN)/python -c "import tensel; exit(not tensel.devices())" || .ci/drivers
	$(if $(VENDORS),$(WITH_INTEL) )$(BIN)/python examples/demo/demo.py $(if $(PHOTO),"$(PHOTO)")

test: drivers $(VENV)/.test $(if $(MODELS),$(VENV)/.models) \
		$(if $(VENDORS),$(addprefix $(OTHERS)/.,intel tint web windows))
	@$(BIN)/python -m compileall -q $(PACKAGES:%=%/src)
ifdef VENDORS
	TENSEL_VENDORS=$(OTHERS) $(RUN_TESTS) $(PYTEST)
	TENSEL_VENDORS=$(OTHERS) $(WITH_INTEL) $(RUN_TESTS) $(ON_INTEL) -k "not glsl and not webgpu and not cuda"
else
	$(RUN_TESTS) $(PYTEST)
endif

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: drivers $(VENV)/.bench $(OTHERS)/.peers
	TENSEL_VENDORS=$(OTHERS) $(BIN)/python -m benchmarks $(SUITES) $(BENCH)
	$(BIN)/python -m benchmarks.manual

drivers:
	@.ci/drivers

$(VENV)/.packages: $(PROJECTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/pip install --quiet $(PACKAGES:%=--editable %)
	touch $@

$(addprefix $(VENV)/.,demo test models lint bench): $(VENV)/.%: $(VENV)/.packages
	$(BIN)/pip install --quiet --group $*
	touch $@

$(addprefix $(OTHERS)/.,intel tint web windows peers): $(OTHERS)/.%: .ci/vendors | $(VENV)/.packages
	.ci/vendors $(BIN)/python $(OTHERS) $*
