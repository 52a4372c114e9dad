"""Stands between an application and its model, so that its calls are seen, paced, retried and cached."""
