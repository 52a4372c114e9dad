name: prompttest

on:
  pull_request:
    # The last three let a label, or a new base branch, change the result.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]

permissions: {}

concurrency:
  group: prompttest-${{ github.event.pull_request.number }}
  # A cancelled run would waste answers that are paid for, and leave a check that blocks the merge.
  cancel-in-progress: false
  queue: max

jobs:
  prompttest:
    name: prompttest
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # for the comment and the label
      checks: write # for the verdict
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/prompttest-action@v0.1.0
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
