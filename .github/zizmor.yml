rules:
  unpinned-uses:
    config:
      policies:
        # For the examples, which users copy. tests/github/test_workflows.py requires a hash in all that we run.
        "actions/*": ref-pin
        "OWNER/*": ref-pin
        "aws-actions/*": ref-pin
        "azure/*": ref-pin
        "google-github-actions/*": ref-pin
  secrets-outside-env:
    # Every pull request needs the model's key, so an environment would add no protection.
    ignore: [application.yml, full.yml, least.yml, sharded.yml]
