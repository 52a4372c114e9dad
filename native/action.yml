# The same gate as ../action.yml, run on the runner itself, so that it reaches the job's own interpreters,
# packages and localhost. It changes neither PATH nor VIRTUAL_ENV: those belong to the user's application.
name: prompttest (native)
description: The prompttest gate without a container, for suites that run your own application.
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
    value: ${{ steps.gate.outputs.verdict }}
  report:
    description: The report, as markdown.
    value: ${{ steps.gate.outputs.report }}
  ran-suites:
    description: true if any suite was run. With false, the cache has nothing new to save.
    value: ${{ steps.gate.outputs.ran-suites }}
runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      id: python
      with:
        python-version: "3.13"
        update-environment: false
    # Both steps pass -I, which keeps the checkout and the job's PYTHONPATH off our import path.
    - name: Install prompttest's dependencies
      shell: bash
      env:
        PROMPTTEST_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Not in the checkout, whose files could configure an installer.
        cd "$RUNNER_TEMP"
        locks="$GITHUB_ACTION_PATH/../requirements"
        "$PROMPTTEST_PYTHON" -I -m venv --without-pip prompttest-venv
        "$PROMPTTEST_PYTHON" -I -m pip install --quiet --disable-pip-version-check --no-compile --no-deps \
          --only-binary :all: --require-hashes --upgrade --target prompttest-uv --requirement "$locks/installer.txt"
        # uv does not read pip's variables, which may name a mirror.
        prompttest-uv/bin/uv pip install --quiet --no-config --no-cache --system-certs --no-deps \
          ${PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"} ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} \
          ${PIP_NO_INDEX:+--no-index} --only-binary :all: --require-hashes \
          --python prompttest-venv/bin/python --requirement "$locks/runtime.txt"
    - name: Run the gate
      id: gate
      # Not sh, which would drop the variables whose names have hyphens.
      shell: bash
      env:
        INPUT_GITHUB-TOKEN: ${{ inputs.github-token }}
        INPUT_ACCEPT-LABEL: ${{ inputs.accept-label }}
        INPUT_ACCEPT-ROLE: ${{ inputs.accept-role }}
        INPUT_REPORT-ONLY: ${{ inputs.report-only }}
        INPUT_PULL-REQUEST: ${{ inputs.pull-request }}
        INPUT_COMMIT: ${{ inputs.commit }}
        INPUT_PROMPTS: ${{ inputs.prompts }}
        INPUT_TAG: ${{ inputs.tag }}
        INPUT_ALLOW-CODE: ${{ inputs.allow-code }}
        INPUT_BLAME: ${{ inputs.blame }}
        INPUT_CACHE-DIR: ${{ inputs.cache-dir }}
        INPUT_CHECKOUT-PATH: ${{ inputs.checkout-path }}
        INPUT_CONCURRENCY: ${{ inputs.concurrency }}
        INPUT_MAX-CALLS: ${{ inputs.max-calls }}
        INPUT_TIMEOUT-SECONDS: ${{ inputs.timeout-seconds }}
        INPUT_HEADER: ${{ inputs.header }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_COMMENT-AUTHOR: ${{ inputs.comment-author }}
        INPUT_JSON: ${{ inputs.json }}
        INPUT_MARKDOWN: ${{ inputs.markdown }}
        INPUT_HTML: ${{ inputs.html }}
        INPUT_JUNIT: ${{ inputs.junit }}
      run: exec "$RUNNER_TEMP/prompttest-venv/bin/python" -I "$GITHUB_ACTION_PATH/../entrypoint.py"
