SHELL := bash
RIGCTL := target/release/rigctl
PYTHON_TOOLS := target/tools/python/bin
NODE_TOOLS := e2e/node/node_modules/.bin
SCRIPTS = $$(git ls-files '*.js' '*.jsx')
PAGE_FILES = $$(git ls-files '*.ts' 'api/web/page/style' 'api/web/page/*.html')

.PHONY: build demo dist test lint bench soak check-install check-macos test-arm check-phone

build:
	@scripts/install-packages.sh build
	cargo build --release --locked

## Applies manifests/terminal.yaml, and compiles and runs a C program in that rig.
demo:
	@scripts/install-packages.sh build run
	cargo build --release --locked
	@scripts/demo.sh $(RIGCTL)

## Makes a tarball, and on Debian a .deb, in target/dist.
dist: build
	@scripts/install-packages.sh dist
	packaging/build.sh $(RIGCTL) target/dist

lint:
	@scripts/install-packages.sh build test
	@scripts/install-python.sh python e2e/requirements.txt
	@scripts/install-node.sh e2e/node
	@e2e/install-tools.sh
	cargo fmt --check
	target/tools/conda/bin/cargo-deny --locked check --hide-inclusion-graph licenses
	cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck --external-sources .ci/run $$(git ls-files '*.sh' e2e/stand-ins/bin e2e/stand-ins/emulator/emulator)
	$(PYTHON_TOOLS)/ruff check --no-cache
	$(PYTHON_TOOLS)/ruff format --no-cache --check
	$(PYTHON_TOOLS)/mypy --strict --cache-dir target/tools/mypy examples
	$(PYTHON_TOOLS)/mypy --strict --cache-dir target/tools/mypy --ignore-missing-imports drivers/browser/guest
	$(NODE_TOOLS)/eslint --config e2e/node/eslint.config.js $(SCRIPTS)
	$(NODE_TOOLS)/prettier --print-width 120 --check $(SCRIPTS) $(PAGE_FILES)
	$(NODE_TOOLS)/tsc --project e2e/node
	$(NODE_TOOLS)/tsc --project api/web
	api/web/vendor.sh target/tools/vendor && diff -r target/tools/vendor api/web/page/vendor

## Lints, then runs every test. The end-to-end ones use real guests and a real Kubernetes API server.
test: lint
	@scripts/install-packages.sh run
	@# Again, since installing QEMU can remove its tools.
	@scripts/install-packages.sh test
	cargo build --workspace --all-targets --locked
	@# The check for macOS uses the time that the images and the tests spend waiting.
	@# A job in the background inherits an ignored SIGINT, and some tests send one.
	nice -n 19 $(MAKE) check-macos >target/check-macos.log 2>&1 & \
	    printf '%s\n' computer terminal 'browser --engine '{webkit,chromium,firefox} | \
	    RIG_CACHE=$${RIG_CACHE:-target/test-cache} xargs -P 2 -L 1 target/debug/rigctl image build && \
	    env --default-signal=INT target/tools/conda/bin/cargo-nextest nextest run --workspace --locked; tests=$$?; \
	    wait $$! || { cat target/check-macos.log; exit 1; }; tail -1 target/check-macos.log; exit $$tests

## Runs clippy for Apple silicon, from Linux.
check-macos:
	scripts/check-macos.sh

## Runs an arm64 terminal under emulation. The first run takes about a quarter of an hour.
test-arm:
	scripts/test-arm.sh

## Prints each speed and memory target beside its result.
bench: build
	@scripts/install-packages.sh run
	@# Apart, since installing QEMU can remove its tools.
	@scripts/install-packages.sh bench
	@scripts/install-python.sh quicksand e2e/peers/requirements.txt
	@scripts/install-node.sh e2e/peers
	@scripts/install-node.sh e2e/node
	@e2e/install-tools.sh
	cargo build --release --locked --package rigs-e2e --package bench-fleet
	target/release/bench-machines
	target/release/bench-interfaces
	target/release/bench-images
	target/release/bench-network
	target/release/bench-records
	target/release/bench-browsers
	target/release/bench-desktop
	target/release/bench-android
	target/release/bench-ui
	target/release/bench-fleet

## Thirty minutes of mixed work with random kills, and then a check that nothing has leaked.
soak: build
	@scripts/install-packages.sh run
	cargo build --release --locked --package rigs-e2e --bin soak
	target/release/soak

## As root: installs with cargo, from the tarball and from the .deb, and does the main job with each as an ordinary user.
check-install:
	@scripts/install-packages.sh build run dist
	packaging/check.sh

## Tries every verb on a real device: make check-phone SURFACE=android PACKAGE=shop.apk APP=com.example.shop [DEVICE=…]
check-phone: build
	cargo build --release --locked --package rigs-e2e --bin check-phone
	target/release/check-phone '$(SURFACE)' '$(PACKAGE)' '$(APP)' '$(DEVICE)'
