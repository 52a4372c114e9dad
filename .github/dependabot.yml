# Keeps the pinned hashes current.
version: 2
updates:
  - package-ecosystem: github-actions
    directories: [/, /native]
    schedule:
      interval: monthly
    cooldown:
      default-days: 7
