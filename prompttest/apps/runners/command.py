"""One pass through a team's test command: in a clean copy, with each call put down to its test."""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from prompttest.apps.copies import Copy
from prompttest.apps.loading import Installation, Resources
from prompttest.apps.processes import ERROR_TAIL_CHARACTERS
from prompttest.apps.runners.results import Reported, read_results
from prompttest.apps.workers import within
from prompttest.core import limits
from prompttest.core.transcript import Built
from prompttest.models.calls import CodeError, Missing, MissingAnswerError, Side
from prompttest.suite.application import Application, Rewrite

if TYPE_CHECKING:
    from prompttest.apps.recorder import Recording

_PLUGINS = Path(__file__).with_name("plugins")
# Runners that would otherwise repeat an earlier result.
_NO_CACHES = {"PROMPTFOO_CACHE_ENABLED": "false", "LANGSMITH_TEST_CACHE": ""}
# Stands for the copy's folder in the id of a test whose parameter is a file, since each copy has another.
_ROOT = "<root>"


@dataclass(frozen=True)
class PassKind:
    """The runs of one kind can share a pass."""

    # Passes with the same one share their answers.
    repeat_id: str
    rewrite: Rewrite = ()


@dataclass(frozen=True)
class Pass:
    tests: dict[str, Reported]
    # By the test's id. Under None are the calls that cannot be put down to a test.
    recordings: dict[str | None, "Recording"]
    built: Built | None


class _Marks:
    """The plugins write which process opened each connection to the recorder, and which test it is at."""

    def __init__(self, file: Path, copy: Copy) -> None:
        file.touch()
        self._file, self._copy, self._bytes_read = file, copy, 0
        self._process_at: dict[int, object] = {}
        self._test_in: dict[object, str | None] = {}

    def test_at(self, port: int) -> str | None:
        with self._file.open("rb") as file:
            file.seek(self._bytes_read)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._bytes_read += len(line) + 1
            mark = json.loads(line)
            if "port" in mark:
                self._process_at[mark["port"]] = mark["process"]
            if "id" in mark:
                self._test_in[mark["process"]] = mark["id"] and _steady_id(mark["id"], self._copy)
        return self._test_in.get(self._process_at.get(port))


class SuiteCommand:
    """The test command of one version. Its methods raise MissingAnswerError."""

    def __init__(
        self, application: Application, side: Side, installation: Installation | None, resources: Resources
    ) -> None:
        """With no installation, it runs in the working tree."""
        self._application, self._side = application, side
        self._installation, self._resources = installation, resources
        # What each pass starts from, if that is not the installation's own.
        self._original: Copy | None = None
        self._free_copies: list[Copy] = []

    async def with_files_of(self, other: "SuiteCommand", paths: Collection[str]) -> "SuiteCommand":
        """The same code, with these files as the other version has them."""
        mixed = SuiteCommand(self._application, self._side, self._installation, self._resources)
        try:
            mixed._original = await self._resources.copies.clone(await self._start(), self._side)
            source = (await other._start()).root
            for path in paths:
                (mixed._original.root / path).unlink(missing_ok=True)
                if os.path.lexists(source / path):
                    (mixed._original.root / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source / path, mixed._original.root / path, follow_symlinks=False)
        except (CodeError, OSError) as error:
            raise MissingAnswerError(Missing(str(error), permanent=True)) from None
        return mixed

    async def run(self, kind: PassKind, chosen: Sequence[str] | None, read_cache: bool) -> Pass:
        """Runs the chosen tests, or all."""
        try:
            copy = await self._take_copy()
            with tempfile.TemporaryDirectory(dir=self._resources.processes.scratch) as folder:
                found = await self._run_in(copy, Path(folder), kind, chosen, read_cache)
            copy.require_own_files()
        except CodeError as error:
            raise MissingAnswerError(Missing(str(error), permanent=True)) from None
        self._free_copies.append(copy)
        return found

    async def _start(self) -> Copy:
        assert self._installation
        # Raises if `setup` failed.
        _ = self._installation.copy
        return self._original or await self._installation.original()

    async def _take_copy(self) -> Copy:
        if self._installation is None:
            return self._resources.copies.in_place
        if self._free_copies:
            copy = self._free_copies.pop()
            await copy.restore(await self._start())
            return copy
        copy = await self._resources.copies.clone(await self._start(), self._side)
        await copy.take_snapshot()
        return copy

    async def _run_in(
        self, copy: Copy, files: Path, kind: PassKind, chosen: Sequence[str] | None, read_cache: bool
    ) -> Pass:
        application, resources = self._application, self._resources
        channel, variables = await resources.open_channel(application, copy)
        # A test has a timeout of its own, which an answer that came at once would hide.
        recording = channel.record(
            f"tests {kind.repeat_id}",
            self._side,
            read_cache,
            True,
            at_model_speed=True,
            rewrite=kind.rewrite,
        )
        recordings = recording.split_by(_Marks(files / "marks", copy).test_at)
        folder = copy.root / application.folder
        chosen = chosen and [test_id.replace(_ROOT, str(copy.root)) for test_id in chosen]
        env = _with_plugins(copy.env_with(variables), files, chosen)
        env |= {"PROMPTTEST_PORT": str(channel.port), "PROMPTTEST_FOLDER": str(folder)}

        process = await resources.processes.start(copy.redirect(application.name), folder, env)
        seconds = resources.settings.timeout_seconds
        try:
            status = await within(seconds, process.wait(), recording)
            await recording.finish()
        except TimeoutError:
            reason = f"{application.name} did not end within {seconds:g} seconds; raise timeout-seconds"
            raise CodeError(reason) from None
        finally:
            # Every pass prints much the same, so it is shown only where the runner itself failed.
            printed = resources.processes.secrets.hide(process.output.take().decode(errors="replace"))
            process.end()
            channel.close()

        tests = self._read(files, copy)
        tail = " ".join(printed[-ERROR_TAIL_CHARACTERS:].split())
        # A follow-up that ran all its tests may still exit with an error, as for too little code coverage.
        is_whole_follow_up = chosen and all(_steady_id(test_id, copy) in tests for test_id in chosen)
        if status and not is_whole_follow_up and all(test.passed is not False for test in tests.values()):
            raise CodeError(f"{application.name} exited with {status}, and reported no failed test: {tail}")
        if not tests:
            raise CodeError(
                f"{application.name} reported no test. A runner other than pytest, vitest and jest "
                f"must write its results to the file that PROMPTTEST_RESULTS names. It printed: {tail}"
            )
        return Pass(tests, recordings, self._installation.built if self._installation else None)

    def _read(self, files: Path, copy: Copy) -> dict[str, Reported]:
        """Our plugins' report comes first, since only it has the attempts that a retry hides."""
        written = [file for file in (files / "report", files / "results.junit.xml") if file.exists()]
        if not written:
            return {}
        if written[0].stat().st_size > limits.FILE_BYTES:
            raise CodeError(f"the results of {self._application.name} are over {limits.FILE_BYTES:,} bytes")
        try:
            tests = read_results(written[0].read_bytes())
        except ValueError as error:
            raise CodeError(f"the results of {self._application.name} cannot be read: {error}") from None
        root = f"{copy.root}/"
        steady = {}
        for test in tests.values():
            test_id, file = _steady_id(test.id, copy), test.file.removeprefix(root)
            steady[test_id] = replace(test, id=test_id, file=file, reason=test.reason.replace(root, ""))
        return steady


def _steady_id(test_id: str, copy: Copy) -> str:
    return test_id.replace(str(copy.root), _ROOT)


def _with_plugins(env: dict[str, str], files: Path, chosen: Sequence[str] | None) -> dict[str, str]:
    """Adds the variables through which a runner reports. `files` is a new folder, so no result is old."""
    env = env | _NO_CACHES
    # promptfoo chooses its format by this ending.
    env["PROMPTTEST_RESULTS"] = str(files / "results.junit.xml")
    env["PROMPTTEST_REPORT"] = str(files / "report")
    env["PROMPTTEST_MARKS"] = str(files / "marks")
    if chosen is not None:
        env["PROMPTTEST_CASES"] = str(files / "cases")
        (files / "cases").write_text("".join(f"{test_id}\n" for test_id in chosen), encoding="utf-8")
    env.pop("PYTEST_CURRENT_TEST", None)
    # Without bytecode, every pass would compile the libraries again.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    additions = {
        "PYTEST_PLUGINS": ("prompttest_pytest", ","),
        "PYTHONPATH": (str(_PLUGINS), os.pathsep),
        "NODE_OPTIONS": (f"--require {json.dumps(str(_PLUGINS / 'node.cjs'), ensure_ascii=False)}", " "),
        "GOFLAGS": ("-count=1", " "),
    }
    for name, (value, separator) in additions.items():
        env[name] = separator.join(filter(None, [env.get(name), value]))
    return env
