- id: prompttest-check
  name: prompttest check
  description: Finds mistakes in prompt test suites, without calling a model.
  entry: prompttest check
  language: python
  # A suite can read any file, so no pattern can tell which commits to skip.
  always_run: true
  pass_filenames: false
