name: prompttest

on:
  pull_request:
    # The last three let a label, or a new base branch, change the result.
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
  # A cancelled run would waste answers that are paid for, and leave a check that blocks the merge.
  cancel-in-progress: false
  queue: max

jobs:
  prompttest:
    # Only a run for a pull request may count as its required check.
    name: ${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'prompttest' || 'prompttest-branch' }}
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
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      # Also after a red run. Only on pull_request, whose cache no other pull request can read.
      - uses: actions/cache/save@v6
        if: always() && github.event_name == 'pull_request' && steps.gate.outputs.ran-suites != 'false'
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
