name: prompttest
description: Run a prompt's test set on the accepted version and the new one, comment case by case, and set the check.
branding:
  icon: check-circle
  color: green
inputs:
  github-token:
    description: Posts the comment and the check, fetches the base commit, and re-runs older red runs.
    default: ${{ github.token }}
  accept-label:
    description: The label with which a maintainer accepts a result.
    default: prompt-regression-accepted
  accept-role:
    description: The lowest role that may accept. One of triage, write, maintain and admin.
    default: write
  report-only:
    description: Post the same comment, but a neutral check, and let the job succeed.
    default: "false"
  pull-request:
    description: On workflow_dispatch, the number of the pull request to test.
  commit:
    description: On workflow_dispatch, the full id of the head commit that you reviewed. Required for a fork.
  prompts:
    description: Globs of prompt files, one on each line. A changed file that no suite reads needs acceptance.
  tag:
    description: On a push to the default branch, record each accepted version in an annotated tag.
    default: "false"
  allow-code:
    description: Run the code that suites name. A fork's is not run on its pull request.
    default: "false"
  blame:
    description: Search for the edit that caused a regression.
    default: "true"
  cache-dir:
    description: Where to keep answers, outside the checkout. The default is the folder prompttest in the runner's temp folder.
  checkout-path:
    description: The path that actions/checkout was given, if any.
  concurrency:
    description: The most model calls at once.
    default: "64"
  max-calls:
    description: Refuse a plan with more calls, and stop follow-ups and blame there.
    default: "20000"
  timeout-seconds:
    description: For one model call.
    default: "300"
  header:
    description: "Headers that mark model calls as test traffic, one `Name: value` on each line."
  shard:
    description: As in 2/4. Only fetch this share of the answers into the cache, and give no verdict.
  comment-author:
    description: The login that github-token posts as. Needed only for a GitHub App of your own, or for forks with any token but the default.
  json:
    description: Write the JSON result to this file, when the gate runs.
  markdown:
    description: Write the markdown report to this file, when the gate runs.
  html:
    description: Write the HTML report to this file, when the gate runs.
  junit:
    description: Write JUnit XML to this file, when the gate runs.
outputs:
  verdict:
    description: pass, accepted, needs_acceptance, blocked or undecided; error for a mistake in the files; shard for a shard; merged or closed for a pull request that is over.
  report:
    description: The report, as markdown.
  ran-suites:
    description: true if any suite was run. With false, the cache has nothing new to save.
runs:
  using: docker
  image: Dockerfile
