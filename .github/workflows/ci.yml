name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  check:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        targets: [test test-newest lint docs test-torch, check-source]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # The last is the default; the other serves test-newest.
          python-version: |
            3.13
            3.11
      # Clippy gains lints with each release, so its version is fixed.
      - run: |
          rustup toolchain install 1.95 --profile default
          rustup default 1.95
      - run: make ${{ matrix.targets }}

  emulate:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        target: [check-cpus, test-aarch64]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: |
          sudo apt-get update
          sudo apt-get install --yes qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup target add aarch64-unknown-linux-gnu
      - run: make ${{ matrix.target }}

  build-wheel:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: make check-wheel
      - if: runner.os != 'Linux'
        run: |
          python -m pip wheel --no-deps --wheel-dir dist .
          pipx run abi3audit --strict --summary dist/*.whl
      - run: cargo test --locked
      - uses: actions/upload-artifact@v5
        with:
          name: dist-${{ matrix.os }}
          path: dist
          if-no-files-found: error

  test-wheel:
    needs: build-wheel
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v6
        with:
          name: dist-${{ matrix.os }}
          path: dist
      - run: python -m pip install --upgrade "pip>=25.1"
      - run: python scripts/check_install.py dist/*.whl
      - run: python -m pip install --group test dist/*.whl
      - run: python -m pytest
