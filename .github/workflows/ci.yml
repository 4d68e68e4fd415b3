name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      # .ci/run installs Debian packages, some of which Ubuntu does not have.
      image: python:3.11-bookworm
      # The PACS tests need these two capabilities to run in a network namespace that has only loopback.
      # Other tests kill processes, and --init reaps the orphans that this leaves.
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN --shm-size 1g
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests take the code of earlier releases from the git history.
          fetch-depth: 0
          persist-credentials: false
      - name: Allow git to read the checkout, which belongs to another user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  images:
    name: Build the ${{ matrix.target }} image
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [cpu, gpu]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image
        run: docker build --file docker/Dockerfile --target "$TARGET" --tag "cxrweb:$TARGET" .
      - name: Run Django's system checks in the image
        run: docker run --rm "cxrweb:$TARGET" check
