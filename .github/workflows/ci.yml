name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: "17" }
      - uses: actions/setup-python@v5
        with:
          # The last is the default; Spark 3.5 runs on the first.
          python-version: |
            3.10
            3.11
          cache: pip
          cache-dependency-path: setup.cfg
      - run: sudo apt-get update && sudo apt-get install -y mariadb-server
      - run: .ci/run
