name: prompttest

on:
  pull_request:
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  # Tests changes that passed apart and merged together.
  push:
    branches: [main, master]
  # For forks and Dependabot, whose own runs get no key.
  workflow_dispatch:
    inputs:
      pull-request: {description: The pull request's number., required: true}
      commit: {description: The full id of the head commit that you reviewed.}

permissions: {}

concurrency:
  group: prompttest-${{ github.event.pull_request.number || inputs.pull-request || github.run_id }}
  cancel-in-progress: false
  queue: max

jobs:
  shard:
    name: shard ${{ matrix.shard }}
    runs-on: ubuntu-latest
    # The last job fetches whatever a shard missed, and alone gives the verdict.
    continue-on-error: true
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    permissions:
      contents: read
      pull-requests: read # to see whether the result is already decided
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/prompttest-action@main
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          pull-request: ${{ inputs.pull-request }}
          commit: ${{ inputs.commit }}
          max-calls: 200000
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: prompttest-answers-${{ matrix.shard }}
          path: ${{ runner.temp }}/prompttest
          if-no-files-found: ignore
          overwrite: true
          retention-days: 1

  prompttest:
    # Only a run for a pull request may count as its required check.
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'prompttest' || 'prompttest-branch' }}
    needs: shard
    # A skipped job would satisfy the required check.
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment and the label
      checks: write # for the verdict
      actions: write # to re-run older red runs once the label is on
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: prompttest-answers-*
          merge-multiple: true
          path: ${{ runner.temp }}/prompttest
      - uses: OWNER/prompttest-action@main
        with:
          pull-request: ${{ inputs.pull-request }}
          commit: ${{ inputs.commit }}
          max-calls: 200000
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
