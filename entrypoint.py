"""The action's entry point."""

import os
import sys
from pathlib import Path

# Under `python -I` nothing else puts this folder on the path. The checkout must never be on it.
sys.path.insert(0, str(Path(__file__).resolve().parent))

if __name__ == "__main__":
    from prompttest.github.action import run_action

    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    sys.exit(run_action(os.environ))
