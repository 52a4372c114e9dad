"""From an existing repository to a first suite: `import`, `init` and the schema for editors."""
