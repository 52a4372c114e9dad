"""The action: event, API client, comment, check and acceptance."""
