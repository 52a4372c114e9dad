"""Writes the small files through which prompttest calls code that was written for promptfoo."""

from prompttest.promptfoo.adapters.application import with_application
from prompttest.promptfoo.adapters.checks import CheckAdapters, CheckFunction

__all__ = ["CheckAdapters", "CheckFunction", "with_application"]
