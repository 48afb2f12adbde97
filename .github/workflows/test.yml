name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      # The scripts take wasm-opt and actionlint from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.96.0 --profile default && rustup default 1.96.0
      - uses: actions/cache@v4
        with:
          path: ~/.cache/edgepool
          key: tools-${{ hashFiles('scripts/lib/tools.sh', 'Cargo.lock') }}
      - uses: helm/kind-action@v1
        with:
          cluster_name: edgepool
          node_image: kindest/node:v1.34.0
      - run: scripts/test --kube-context kind-edgepool
      - run: scripts/test --kube-context kind-edgepool clone
