# Tests, builds and publishes a release. It has been checked with actionlint, and has never been run.
#
# A tag such as v0.2.0 publishes; a run by hand stops before that. The environment `release` needs
# the secret NPM_TOKEN, and PyPI needs this workflow as a trusted publisher.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test-linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      # As root, for the tests that mount disks and make namespaces.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  test-macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # For its npm, with which the script installs the tests' own Node and Yarn.
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: scripts/macos

  test-windows:
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: test
          create-args: python=3.13 pip libarchive
      - name: Test the library and the copy back end
        shell: bash -el {0}
        run: |
          python -m pip install --editable '.[dev]'
          python -m pytest tests/{system,library,copy,windows}

  package:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: scripts/package
      - name: Test the packages
        run: |
          npm install --global --force @yarnpkg/cli-dist@4
          python -m pip install pytest pytest-timeout
          python -m pytest --noconftest tests/npm/built.py
      - uses: actions/upload-artifact@v5
        with:
          name: program-${{ matrix.os }}
          path: dist/zipoverlay-*-*-*.tgz
          if-no-files-found: error

  assemble:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v6
        with:
          pattern: program-*
          merge-multiple: true
          path: dist
      - run: pipx run build --outdir dist/python
      - run: scripts/package --launcher-only
      - uses: actions/upload-artifact@v5
        with:
          name: release
          path: dist

  publish:
    if: github.event_name == 'push'
    needs: [test-linux, test-macos, test-windows, assemble]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: release
          path: dist
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          registry-url: https://registry.npmjs.org
      - name: Publish to npm, the launcher last
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          launcher=./dist/zipoverlay-${GITHUB_REF_NAME#v}.tgz
          test -f "$launcher" || { echo "the tag is not the version" >&2; exit 1; }
          for file in ./dist/zipoverlay-*-*-*.tgz "$launcher"; do npm publish "$file"; done
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: dist/python
