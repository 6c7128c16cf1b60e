#!/usr/bin/env bash
# Sourced by the scripts that need to know which Rust to use, and where downloads are kept.

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$(dirname "${BASH_SOURCE[0]}")/../Cargo.toml")

# shellcheck disable=SC2034 # The scripts that source this file use them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/outbox-relay ruff_version=0.17.8

default_cargo_is_recent() {
    local found
    found=$(cargo --version 2>/dev/null) || return
    printf '%s\n' "$rust_version" "${found#cargo }" | sort --version-sort --check=quiet
}
