"""Stands between an application and its model, so that its calls are seen, paced, retried and cached."""

from prompttest.apps.recorder.channels import Channel, Recorder
from prompttest.apps.recorder.recording import Recording

__all__ = ["Channel", "Recorder", "Recording"]
