name: CI

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ci-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: false

jobs:
  test:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - run: make test

  # Builds this commit's image, and gates the suite in examples/demo with it.
  action:
    name: The action on examples/
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment and the label
      checks: write # for the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: make demo
      - name: Serve the demo's model where the container can reach it
        id: model
        run: |
          host=$(docker network inspect bridge --format '{{(index .IPAM.Config 0).Gateway}}')
          .venv-demo/bin/python examples/demo/server.py --host "$host" --port 8731 &
          curl --silent --output /dev/null --retry 30 --retry-delay 1 --retry-connrefused "http://$host:8731/"
          echo "url=http://$host:8731/v1" >> "$GITHUB_OUTPUT"
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know the newer spelling
        env:
          DEMO_BASE_URL: ${{ steps.model.outputs.url }}
