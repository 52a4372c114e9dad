"""The user's code: copies, workers and the recorder."""

from prompttest.apps.user_code import UserCode

__all__ = ["UserCode"]
