"""One attempt at one run of an application that is a command."""

import json
import threading
from collections.abc import Callable
from typing import Any

from prompttest.core import limits
from prompttest.core.messages import json_object
from prompttest.models.calls import CodeError
from prompttest.models.processes import Process
from prompttest.models.user_code import CodeHungError, did_not_return
from prompttest.targets.launch import Launch, Outcome, finishes_in_time
from prompttest.targets.recorder.recording import Recording

# The shell's statuses for a program that cannot be run, or is not there.
_CANNOT_START = (126, 127)


class CommandLauncher:
    """Starts the command for each run, with an address of its own at the recorder."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    async def attempt(self, request: Any, new_recording: Callable[[bool], Recording]) -> Outcome:
        launch, recording = self._launch, new_recording(False)
        model, timeout_seconds = launch.model, launch.resources.settings.timeout_seconds
        channel, variables = launch.open_channel(recording.handle)
        process = launch.code.start_command(model.name, model.folder, variables)
        work = launch.resources.loop.workers.run(_communicate, process, json.dumps(request).encode())
        try:
            is_in_time = await finishes_in_time(work, recording, timeout_seconds)
        finally:
            process.kill()
            if channel:
                launch.server.close(channel)
        seconds = recording.seconds
        status, output, tail = await work
        await recording.finish()
        if not is_in_time:
            raise CodeHungError(f"{model.name} {did_not_return(timeout_seconds)}{tail}")
        if len(output) > limits.REPLY_BYTES or process.has_flooded:
            raise CodeError(f"{model.name} flooded its output{tail}")
        if status:
            raise CodeError(f"{model.name} exited with {status}{tail}", permanent=status in _CANNOT_START)
        return Outcome(_read_output(output), seconds)


def _communicate(process: Process, request: bytes) -> tuple[int, bytes, str]:
    """Gives a command's status, its output, and the end of its error output."""
    output = []

    def write() -> None:
        process.send(request)
        process.close_input()

    def read() -> None:
        with process.stdout as stream:
            output.append(stream.read(limits.REPLY_BYTES + 1))
        if len(output[0]) > limits.REPLY_BYTES:
            process.kill()

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    threading.Thread(target=write, daemon=True).start()
    status = process.wait()
    # This also ends what it left running, which would keep its output open.
    tail = process.end()
    reader.join(5)
    if not output:
        return status or 1, b"", ": a process that it left running holds its output open"
    return status, output[0], tail


def _read_output(output: bytes) -> Any:
    text = output.decode("utf-8-sig", errors="replace").removesuffix("\n").removesuffix("\r")
    match json_object(text):
        case {"text": str()} | {"tool_calls": [_, *_]} as reply:
            return reply
    return text
