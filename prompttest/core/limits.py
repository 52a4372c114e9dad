"""Limits on input, set well above real use. docs/limits.md states them."""

FILE_BYTES = 20_000_000
CASES = 20_000
NESTING = 64
EXPANDED_VALUES = 500_000
TEMPLATE_CHARACTERS = 4_000_000
# Of a template with its includes, and of a TypeScript or JavaScript file.
SOURCE_CHARACTERS = 1_000_000
INCLUDED_FILES = 200
PLACEHOLDERS = 100_000
# Processor time, for reading a template and for filling it in once.
TEMPLATE_PARSE_SECONDS = 1.5
TEMPLATE_SECONDS = 0.5
TEMPLATE_MEGABYTES = 200
REPLY_BYTES = 10_000_000
RUNS = 100
FOLLOW_UP_RUNS = 1_000
CONCURRENCY = 1_024
