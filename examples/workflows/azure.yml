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
      id-token: write # for the sign-in
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: prompttest-
      - uses: azure/login@v3
        id: login
        # Forks and Dependabot cannot sign in. The gate still runs, and says what to do.
        if: (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository) && github.actor != 'dependabot[bot]'
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          allow-no-subscriptions: true
      - name: Get a token
        id: entra
        if: ${{ steps.login.outcome == 'success' }}
        run: |
          token=$(az account get-access-token --resource https://cognitiveservices.azure.com --query accessToken --output tsv)
          echo "::add-mask::$token"
          echo "token=$token" >> "$GITHUB_OUTPUT"
      - uses: OWNER/prompttest-action@main
        id: gate
        with:
          pull-request: ${{ inputs.pull-request }}
          commit: ${{ inputs.commit }}
        env:
          AZURE_OPENAI_ENDPOINT: ${{ vars.AZURE_OPENAI_ENDPOINT }}
          AZURE_OPENAI_AD_TOKEN: ${{ steps.entra.outputs.token }}
      # Also after a red run. Only on pull_request, whose cache no other pull request can read.
      - uses: actions/cache/save@v6
        if: always() && github.event_name == 'pull_request' && steps.gate.outputs.ran-suites != 'false'
        with:
          path: ${{ runner.temp }}/prompttest
          key: prompttest-${{ github.run_id }}-${{ github.run_attempt }}
