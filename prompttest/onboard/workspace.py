"""The former name of destination.py."""

from prompttest.onboard.destination import WriteReport

Outcome = WriteReport
