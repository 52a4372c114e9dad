tests:
  command: python -m pytest evals -q
  files: [evals/]
