"""Files at a commit become a frozen Suite: git, formats and templates."""
