"""Runs one version of the user's code: from its own copy of the files, in the user's environment."""

import os
import shutil
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from pathlib import Path
from typing import Any

from prompttest.apps.code_files import CodeFiles
from prompttest.apps.function_process import FunctionProcess, Returned
from prompttest.apps.processes import Process, Processes
from prompttest.core.errors import input_error
from prompttest.core.secrets import Secrets
from prompttest.models.calls import CodeError
from prompttest.models.settings import Settings

# Imports can be slow, however short the timeout for a call is.
LOADING_SECONDS = 60
_HOSTS = Path(__file__).with_name("hosts")
# In the environment of a tool that pipx or uv installed, which has none of the user's packages.
_TOOL_MARKS = ("pipx_metadata.json", "uv-receipt.toml")


class CodeHungError(CodeError):
    pass


def did_not_return(seconds: float) -> str:
    return f"did not return within {seconds:g} seconds"


class UserCode:
    """Safe to use from several threads."""

    def __init__(
        self, files: Callable[[], CodeFiles], checkout: Path, settings: Settings, secrets: Secrets
    ) -> None:
        """`files` gives this version's files. It is called once, on first need."""
        self._get_files, self.checkout = files, checkout.resolve()
        self._settings, self._secrets = settings, secrets
        self._processes = Processes(secrets)
        self._files: CodeFiles | None = None
        self._files_lock, self._check_lock = threading.Lock(), threading.Lock()
        # These two are by the group and the function.
        self._check_processes: dict[tuple[Hashable, str], FunctionProcess] = {}
        self._opened_by_checks: dict[tuple[Hashable, str], set[str]] = defaultdict(set)

    @property
    def files(self) -> CodeFiles:
        with self._files_lock:
            if self._files is None:
                self._files = self._get_files()
            return self._files

    @property
    def root(self) -> Path:
        return self.files.root

    def require_permission(self, function: str) -> None:
        if self._settings.code_refusal:
            raise input_error(f"{function} is code, and code may not run here", self._settings.code_refusal)

    def call(self, group: Hashable, function: str, *arguments: Any) -> tuple[Any, float]:
        """Calls a check's `path:name`. Gives its value and the seconds that it took, start-up aside.

        Each group has a process of its own, so that the files which it opens are not put down to another.
        """
        key, timeout_seconds = (group, function), self._settings.timeout_seconds
        with self._check_lock:
            process = self._check_processes.get(key)
            if process is None or process.has_ended:
                process = self._check_processes[key] = self.start_host(function, {})
            _result(process, process.load(function), max(LOADING_SECONDS, timeout_seconds))
            returned = _result(process, process.call(function, arguments), timeout_seconds)
            self._opened_by_checks[key] |= process.opened_files
        return returned.value, returned.seconds

    def opened_by_check(self, group: Hashable, function: str) -> set[str]:
        """The files that the check has read so far, from the root or in full."""
        opened = self._opened_by_checks.get((group, function))
        return opened | self.files.in_checkout(opened) if opened else set()

    def start_command(self, command: str, folder: str, variables: Mapping[str, str]) -> Process:
        self.require_permission(command)
        command = command.replace(f"{self.checkout}{os.sep}", f"{self.root}{os.sep}")
        if self.root != self.checkout:
            command = self.files.redirect(command)
        return self._start(command, self.root / folder, variables)

    def start_host(
        self,
        function: str,
        variables: Mapping[str, str],
        recorder: str | None = None,
        address_variables: Sequence[str] = (),
        is_shared: bool = False,
    ) -> FunctionProcess:
        """Starts a process that can call the function. A shared one takes many calls at once."""
        self.require_permission(function)
        file = self.root / function.rpartition(":")[0]
        options: dict[str, Any] = {"recorder": recorder, "address_variables": address_variables}
        if file.suffix == ".py":
            python = self.python_for(function)
            command = [python, "-B", "-u", str(_HOSTS / "python_host.py")]
            # The application may use `prompttest.load`, which need not be installed where we run.
            import_path = [str(_HOSTS.parents[2])] if python == sys.executable else []
            options |= {"is_shared": is_shared, "import_path": import_path}
        else:
            command = ["node", str(_HOSTS / "node_host.mjs")]
            packages = [folder for folder in self._folders_of(function) if (folder / "package.json").exists()]
            options["folder"] = str([*packages, self.root][0])
        return FunctionProcess(self._start(command, self.root, variables), options, self._secrets)

    def python_for(self, function: str) -> str:
        """Finds the user's interpreter."""
        env = self._settings.env
        environments = [
            self.checkout / folder.relative_to(self.root) / ".venv" for folder in self._folders_of(function)
        ]
        if env.get("VIRTUAL_ENV"):
            environments.insert(0, Path(env["VIRTUAL_ENV"]))
        for environment in environments:
            for python in (environment / "bin/python", environment / "Scripts/python.exe"):
                if python.exists():
                    return str(python)
        # The action runs isolated, in an environment of its own.
        if sys.flags.isolated or any(Path(sys.prefix, mark).exists() for mark in _TOOL_MARKS):
            path = env.get("PATH")
            return shutil.which("python", path=path) or shutil.which("python3", path=path) or sys.executable
        return sys.executable

    def close(self) -> None:
        self._processes.close()

    def _folders_of(self, function: str) -> list[Path]:
        """Lists the folders from the function's own up to the root."""
        return [self.root / folder for folder in Path(function.rpartition(":")[0]).parents]

    def _start(self, command: list[str] | str, folder: Path, variables: Mapping[str, str]) -> Process:
        env = {**self._env, **variables, "PWD": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        return self._processes.start(command, folder, env)

    @cached_property
    def _env(self) -> dict[str, str]:
        # The action's inputs hold its token.
        env = {name: value for name, value in self._settings.env.items() if not name.startswith("INPUT_")}
        if self.root != self.checkout:
            env |= self._pointing_at_copy(env)
        return env

    def _pointing_at_copy(self, env: Mapping[str, str]) -> dict[str, str]:
        """Gives the variables that keep a copy from using the checkout's code and prompts."""
        changed = {name: self.files.redirect(value) for name, value in env.items()}
        changed |= {"PROMPTTEST_CHECKOUT": str(self.checkout), "PROMPTTEST_COPY": str(self.root)}
        # Or `uv run` would point the checkout's editable install at the copy.
        changed["UV_NO_SYNC"] = "1"
        for name in ("PATH", "NODE_PATH"):
            if name in env:
                changed[name] = os.pathsep.join(map(self._in_copy, env[name].split(os.pathsep)))
        import_path = [str(_HOSTS / "site"), env.get("PYTHONPATH")]
        changed["PYTHONPATH"] = os.pathsep.join(filter(None, import_path))
        return changed

    def _in_copy(self, folder: str) -> str:
        path = Path(folder)
        if not path.is_relative_to(self.checkout) or (path.parent / "conda-meta").exists():
            return folder
        return str(self.root / path.relative_to(self.checkout))


def _result(process: FunctionProcess, future: Future[Returned], seconds: float) -> Returned:
    if wait([future], seconds).done:
        return future.result()
    process.kill(did_not_return(seconds))
    raise CodeHungError(str(future.exception()))
