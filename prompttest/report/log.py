"""Text for a job's log."""

from prompttest.core.console import inert as inert
