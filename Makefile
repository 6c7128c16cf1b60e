# Each target first installs what it lacks. docs/testing.md has the details.

CARGO := .ci/cargo
# Tests mostly wait for servers, so one more than there are cores keeps the machine busy.
TEST_THREADS ?= $(shell echo $$(( $$(nproc) < 8 ? $$(nproc) + 1 : 8 )))

# For `make chaos`. Events and faults count in each mode; an empty seed is a random one.
EVENTS = 1000000
FAULTS = 200
SEED =
MODE = both

.PHONY: demo test test-deploy chaos bench packages lint
.NOTPARALLEL:

demo:
	@.ci/install demo
	$(CARGO) run --bin outbox-relay -- demo

test:
	@.ci/install test
	$(CARGO) build --workspace --all-targets
	RUST_TEST_THREADS=$(TEST_THREADS) $(CARGO) test --workspace

test-deploy:
	@.ci/install test-deploy
	$(CARGO) build --workspace --bin outbox-relay --test deploy
	RUST_TEST_THREADS=$(TEST_THREADS) $(CARGO) test --workspace --test deploy

chaos:
	@.ci/install test
	$(CARGO) build --release --workspace --bin outbox-relay --example chaos
	"$${CARGO_TARGET_DIR:-target}/release/examples/chaos" \
		EVENTS=$(EVENTS) FAULTS=$(FAULTS) SEED=$(SEED) MODE=$(MODE)

# docs/performance.md lists the BENCH_ variables that it reads.
bench:
	@.ci/install test
	$(CARGO) build --release --workspace --bin outbox-relay --example bench
	"$${CARGO_TARGET_DIR:-target}/release/examples/bench"

packages:
	@.ci/install demo
	.ci/check-packages

lint:
	@.ci/install lint
	$(CARGO) fmt --all --check
	shellcheck --external-sources --source-path=SCRIPTDIR \
		$$(grep -rlE '^#!.*(ba)?sh$$' .ci charts rpg-samples tests)
	.ci/ruff check --no-cache tests
	NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 outbox-relay/src/bin/outbox-relay/http/page
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) clippy --workspace --test deploy -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --workspace --no-deps
	.ci/check-library
	.ci/check-licences
