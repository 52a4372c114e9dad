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
      id-token: write # for the sign-in
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # This puts the region and the role's credentials into the environment of later steps.
      - uses: aws-actions/configure-aws-credentials@v6
        # Forks and Dependabot cannot sign in. The gate still runs, and says what to do.
        if: ${{ !github.event.pull_request.head.repo.fork && github.actor != 'dependabot[bot]' }}
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: us-east-1
      - uses: OWNER/prompttest-action@v0.1.0
