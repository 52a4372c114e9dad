"""Starts the built image's entry point as a runner does: as root, in a checkout that root does not own.

As root, with a container made by `buildah from IMAGE`:

    PROMPTTEST_ENTRY="$PWD/.venv/bin/python $PWD/tests/support/image.py CONTAINER" .venv/bin/pytest
"""

import json
import os
import subprocess
import sys
from pathlib import Path

BUILDAH = ["buildah", "--storage-driver", "vfs"]
RUNNER_UID = 1001


def main(container):
    checkout = Path(os.environ["GITHUB_WORKSPACE"])
    subprocess.run(["chown", "-R", str(RUNNER_UID), checkout], check=True)
    about = json.loads(
        subprocess.run([*BUILDAH, "inspect", container], capture_output=True, check=True).stdout
    )
    # The test's whole folder, since it also holds the origin.
    scratch = checkout.parents[1]
    options = ["--isolation=chroot", f"--volume={scratch}:{scratch}", f"--workingdir={checkout}"]
    options += [f"--env={name}={value}" for name, value in os.environ.items() if name != "PATH"]
    done = subprocess.run(
        [*BUILDAH, "run", *options, container, "--", *about["OCIv1"]["config"]["Entrypoint"]]
    )
    assert {path.lstat().st_uid for path in checkout.rglob("*")} == {RUNNER_UID}, "root left files behind"
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
