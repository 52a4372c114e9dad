name: prompttest

on:
  pull_request:
    # The last three let a label, or a new base branch, change the result.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  # Tests changes that passed apart and merged together, tags the accepted version, and warms the cache.
  push:
    branches: [main, master]
  # Looks for drift.
  schedule:
    - cron: "17 5 * * 1"
  # For forks and Dependabot, whose own runs get no key.
  workflow_dispatch:
    inputs:
      pull-request:
        description: The pull request's number. Leave it empty to look for drift.
      commit:
        description: The full id of the head commit that you reviewed.

permissions: {}

concurrency:
  group: prompttest-${{ github.event.pull_request.number || inputs.pull-request || github.run_id }}
  # A cancelled run would waste answers that are paid for, and leave a check that blocks the merge.
  cancel-in-progress: false
  queue: max

jobs:
  prompttest:
    # Only a run for a pull request may count as its required check.
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'prompttest' || 'prompttest-branch' }}
    if: github.event_name != 'push'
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
      - uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: prompttest-
      - uses: OWNER/prompttest-action@main
        id: gate
        with:
          pull-request: ${{ inputs.pull-request }}
          commit: ${{ inputs.commit }}
          prompts: prompts/**
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # Also after a red run. Only on pull_request, whose cache no other pull request can read.
      - uses: actions/cache/save@v6
        if: always() && github.event_name == 'pull_request' && steps.gate.outputs.ran-suites != 'false'
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}

  # A job of its own, so that only runs on the default branch may write to the repository.
  record:
    name: prompttest-record
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: write # for the tag
      pull-requests: read # for who accepted what
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: prompttest-
      - uses: OWNER/prompttest-action@main
        id: gate
        with:
          prompts: prompts/**
          tag: true
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # Every pull request can read this one.
      - uses: actions/cache/save@v6
        if: always() && steps.gate.outputs.ran-suites != 'false'
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
