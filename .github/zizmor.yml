rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions, and this one in the examples, are named by tag.
        "actions/*": ref-pin
        "OWNER/prompttest-action": ref-pin
