name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: test, python: "3.11"}
          - {target: test-oldest, python: "3.11"}
          - {target: test-newest, python: "3.x"}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # the tests run the guides and models of the last release
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: settings.ini
      - run: make ${{ matrix.target }}
