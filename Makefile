PYTHON ?= python3
BIN := .venv/bin
OUT ?= runs/$(shell date +%Y%m%d-%H%M%S)
FRESH := $(shell mktemp --dry-run --tmpdir 'capsule_nav é.XXXXXX')

# The tests' libraries are installed uncompiled, which is quicker only if what is imported gets cached.
unexport PYTHONDONTWRITEBYTECODE

# A sourced ROS install brings rclpy, and the community wheels must then stay out.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
else
ROS_WHEELS := $(BIN)/pip install --quiet --editable '.[ros]'
ROS_EXTRA := ros,
endif

.PHONY: scan gazebo test lint warm check-install fresh-install install-gazebo install-colcon install-tests

scan: .venv/.installed
	$(BIN)/capsule-nav scan --out $(OUT)

# For example: make gazebo ARGS='stomach.stl --gui'
gazebo: install-gazebo .venv/.installed-for-nodes
	$(BIN)/capsule-nav scan --backend gazebo --out $(OUT) $(ARGS)

# The tests that need Gazebo or colcon are skipped until `make install-gazebo install-colcon`.
test: lint warm
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile -m 'not real_time'
	OMP_NUM_THREADS=1 $(BIN)/pytest -m real_time

lint: install-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One scan compiles most kernels, which each test process would otherwise compile for itself.
warm: install-tests
	$(BIN)/capsule-nav scan --overwrite --out .venv/warm-up

# The last commit, as a user gets it: a wheel in a new environment outside the checkout, with no ROS and no torch.
check-install: fresh-install warm
	.ci/fresh-install check '$(FRESH)'

fresh-install:
	PYTHON='$(PYTHON)' .ci/fresh-install make '$(FRESH)'

install-tests: .venv/.installed-for-tests
install-gazebo: .venv/gazebo/.installed
install-colcon: .venv/colcon/.installed

.venv/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-for-nodes: .venv/.installed
	$(ROS_WHEELS)
	touch $@

.venv/.installed-for-tests: pyproject.toml setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[$(ROS_EXTRA)bench,ray,train,test]'
	touch .venv/.installed $@

.venv/gazebo/.installed: config/gazebo/environment.yaml
	@command -v micromamba >/dev/null || { echo 'Gazebo is installed with micromamba, which is not on the PATH.' \
	  'Get it from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html' >&2; exit 2; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix '$(abspath $(@D))' --file $<
	touch $@

# Apart from .venv, as in a ROS install: colcon holds setuptools back and brings plugins for pytest.
.venv/colcon/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile colcon-bash colcon-python-setup-py colcon-ros
	touch $@
