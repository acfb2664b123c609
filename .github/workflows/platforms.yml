# The quick tests and one real hook on each platform. `.ci/run` is the whole check, on Linux.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep the line ends of the stored formats
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install, from a prebuilt wheel or else by a compile
        id: install
        run: python run.py setup

      - name: One real hook
        run: bash .github/real-hook.sh

      - name: The quick tests
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        env:
          PYTHONUTF8: "1" # the tests read their own files without naming an encoding
        # With CI set, a test whose agent is not installed fails instead of being skipped.
        run: env -u CI python run.py test -m "not slow"
