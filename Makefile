PYTHON ?= python3
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,SECMIG_CACHE,SECMIG_MIRROR,SECMIG_MIRROR_IS_SNAPSHOT,SECMIG_SAVED_GUESTS)
BIN := .venv/bin
# What root runs leaves no files of its own in the checkout.
AS_ROOT := $(SUDO) env PYTHONDONTWRITEBYTECODE=1
PYTEST := $(AS_ROOT) $(BIN)/pytest -p no:cacheprovider

# Hypervisors and tunnels are not among these: they live in the images.
PACKAGES := debian-archive-keyring e2fsprogs gcc iproute2 libc6-dev libvirt-dev mmdebstrap \
	openssh-client pkg-config python3-dev python3-venv uidmap util-linux
# Ubuntu has Chromium only as a snap, so there the tests take the browser that is on PATH.
TEST_PACKAGES := libnettle8 sudo $(if $(shell grep -x ID=debian /etc/os-release),chromium)

# About half of the time of `make test-full`. These run beside the rest, one half on each core.
HALF := tests/sites

# As variables of the shell, paths with spaces or quotes stay one word.
export STUDY REPEATS PRECISION BUDGET OUT HOSTS
RUN_OPTIONS := $${REPEATS:+--repeats "$$REPEATS"} $${PRECISION:+--precision "$$PRECISION"} \
	$${BUDGET:+--budget "$$BUDGET"} $${OUT:+--out "$$OUT"}

.PHONY: setup packages migrate-matrix crypto-matrix throughput images lint bench soak
.PHONY: test test-full test-nested test-install test-simulation test-site

define install
	@missing=$$(for name in $(1); do \
	    dpkg-query -Wf '$${db:Status-Status}\n' $$name $${name}t64 2>/dev/null | grep -qx installed || echo $$name; \
	done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -q; \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $$missing; }
endef

setup: $(BIN)/secmig

packages:
	$(call install,$(PACKAGES))

# The source is compiled here, since what root runs would compile it anew at each start.
$(BIN)/secmig: pyproject.toml constraints.txt | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[libvirt]'
	$(BIN)/python -m compileall -q $(dir $(wildcard */__init__.py))
	touch $@

# mypy and import-linter see the folders as one package through a link named secmig.
$(BIN)/pytest: $(BIN)/secmig
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,libvirt]'
	mkdir -p .venv/lint
	ln -sfn ../.. .venv/lint/secmig
	touch $@

migrate-matrix crypto-matrix: setup
	$(AS_ROOT) $(BIN)/secmig run "$${STUDY:-$@}" $(RUN_OPTIONS)

# With HOSTS="source=USER@HOST destination=USER@HOST" it runs as you, with your own SSH keys.
throughput: setup
	$(if $(HOSTS),,$(AS_ROOT)) $(BIN)/secmig run throughput $$(for host in $$HOSTS; do echo "--host=$$host"; done) \
	    $(RUN_OPTIONS)

# Between them, these studies use every image. The last line builds those of the audit's tests.
images: setup
	for study in smoke hu-migration services xen-vs-kvm; do \
	    $(AS_ROOT) nice -n 19 $(BIN)/secmig images $$study || exit; done
	$(AS_ROOT) nice -n 19 $(BIN)/python -m tests.sites.images

test: $(BIN)/pytest
	$(call install,$(TEST_PACKAGES))
	$(PYTEST)

# The tests of the commands look for what a run leaves on the machine, so they run alone.
test-full: $(BIN)/pytest
	$(call install,$(TEST_PACKAGES))
	$(PYTEST) -m full tests/cli
	$(PYTEST) -m full $(HALF) & $(PYTEST) -m full $(addprefix --ignore=,tests/cli $(HALF)); \
	    rest=$$?; wait $$! && exit $$rest

# Each hypervisor keeps about one core busy, so they run side by side.
test-nested: $(BIN)/pytest
	$(PYTEST) -m nested -k 'not xen' & $(PYTEST) -m nested -k xen; xen=$$?; wait $$! && exit $$xen

test-install: $(BIN)/pytest
	$(PYTEST) -m install

test-site: $(BIN)/pytest
	$(PYTEST) -m site -k 'not (xen or staged or advised)' & \
	    $(PYTEST) -m site -k 'xen or staged or advised'; rest=$$?; wait $$! && exit $$rest

test-simulation: $(BIN)/pytest
	$(BIN)/pytest -s -m simulation

lint: $(BIN)/pytest
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	cd .venv/lint && ../bin/mypy --config-file ../../pyproject.toml
	PYTHONPATH=.venv/lint $(BIN)/lint-imports

bench: $(BIN)/pytest
	$(AS_ROOT) $(BIN)/python -m bench $(PARTS) $(if $(WRITE),--write)

soak: setup
	$(AS_ROOT) $(BIN)/python -m bench soak
