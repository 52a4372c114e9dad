"""The action's entry point."""

import os
import sys
import traceback
from pathlib import Path

# Under `python -I` nothing else puts this folder on the path. The checkout must never be on it.
sys.path.insert(0, str(Path(__file__).resolve().parent))

if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        from prompttest.github.action import run_action

        sys.exit(run_action(os.environ))
    except Exception:
        # Python's own status for this is 1, which here means that the prompt got worse.
        traceback.print_exc()
        sys.exit(3)
