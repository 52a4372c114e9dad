"""Time prompttest, a bare client and the peers against one stand-in server. speed.md has the results.

    python benchmarks/speed.py [--promptfoo EXECUTABLE] [--inspect EXECUTABLE] [--repeats N] [--only NAME ...]

It prints markdown tables, and exits 1 if a target is missed.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import speed_clients as clients
from speed_server import Behaviour, StandIn
from tabulate import tabulate

US, BARE = "prompttest", "bare client"
SLOW = Behaviour(answer_seconds=0.5)


@dataclass(frozen=True)
class Client:
    executable: str
    prepare: Callable[[str, Path, int, int | None], list[str]]


@dataclass(frozen=True)
class Workload:
    title: str
    cases: int
    behaviour: Behaviour
    concurrency: int | None
    # The most that we may take, as a multiple of the mark.
    target: float
    by_cpu: bool = False


WORKLOADS = {
    "smoke": Workload("2 cases, to see that every client works", 2, SLOW, None, 10),
    "default": Workload("40 cases, 500 ms answers, default settings", 40, SLOW, None, 1.5),
    "wide": Workload("The same, concurrency 64", 40, SLOW, 64, 1.15),
    "cpu": Workload("400 cases, instant answers, CPU time", 400, Behaviour(), 64, 1.2, by_cpu=True),
    "wall": Workload("40 cases, ceiling 64, server allows 16", 40, Behaviour(0.5, most_at_once=16), 64, 1.15),
    "faults": Workload("40 cases, 10% of calls give 500", 40, Behaviour(0.5, failing_share=0.1), 64, 1.55),
}


@dataclass(frozen=True)
class Sample:
    timing: clients.Timing
    calls: int
    answers: int


class Bench:
    def __init__(self, everyone: dict[str, Client], repeats: int) -> None:
        self._clients, self._repeats, self._server = everyone, repeats, StandIn()
        self.missed = False
        for name in everyone:
            # Fills the disk cache and compiles byte code, as any second run finds them.
            self._once(name, 1, Behaviour(), None)

    @contextmanager
    def _prepared(
        self, name: str, cases: int, behaviour: Behaviour, concurrency: int | None
    ) -> Iterator[tuple[Path, Callable[[], Sample]]]:
        """A new folder and home, and so an empty cache."""
        with tempfile.TemporaryDirectory() as home:
            client, folder = self._clients[name], Path(home, "work")
            folder.mkdir()
            command = client.prepare(client.executable, folder, cases, concurrency)

            def run() -> Sample:
                self._server.reset(behaviour)
                timing = clients.timed(command, folder, clients.environment(Path(home), self._server.url))
                print(f"{name}, {cases} cases: {timing}, {self._server.calls} calls", file=sys.stderr)
                if timing.exit_code and (name == US or not self._server.answers):
                    sys.exit(f"{name} failed:\n{Path(home, 'output.log').read_text()[-3000:]}")
                return Sample(timing, self._server.calls, self._server.answers)

            yield folder, run

    def _once(self, name: str, cases: int, behaviour: Behaviour, concurrency: int | None) -> Sample:
        with self._prepared(name, cases, behaviour, concurrency) as (_, run):
            return run()

    def _median(self, run: Callable[[], Sample], by_cpu: bool = False, repeats: int = 0) -> Sample:
        samples = sorted((run() for _ in range(repeats or self._repeats)), key=lambda s: _seconds(s, by_cpu))
        return samples[len(samples) // 2]

    def _measure(self, name: str, work: Workload, behaviour: Behaviour) -> Sample:
        repeats = 0 if name in (US, BARE) else 1
        return self._median(
            lambda: self._once(name, work.cases, behaviour, work.concurrency), work.by_cpu, repeats
        )

    def _holds(self, condition: bool) -> str:
        self.missed |= not condition
        return "met" if condition else "**missed**"

    def compare(self, work: Workload) -> list[str]:
        planned, behaviour = 2 * clients.RUNS * work.cases, work.behaviour
        samples = {name: self._measure(name, work, behaviour) for name in self._clients if name != BARE}
        # The bare client never retries, so it is timed without the faults, and not at all at a wall.
        mark_name, mark = "limit", planned * behaviour.answer_seconds / behaviour.most_at_once
        if not mark:
            bare = self._measure(BARE, work, Behaviour(behaviour.answer_seconds))
            mark_name, mark = BARE, _seconds(bare, work.by_cpu)
        cells = [
            f"{_seconds(sample, work.by_cpu):.1f} s"
            + (f", {planned - sample.answers} answers lost" if sample.answers < planned else "")
            for sample in samples.values()
        ]
        ratio = _seconds(samples[US], work.by_cpu) / mark
        met = self._holds(ratio <= work.target and samples[US].answers == planned)
        return [work.title, *cells, f"{mark_name} {mark:.1f} s", f"{ratio:.2f}×", f"{work.target:g}×, {met}"]

    def start_up(self) -> list[list[str]]:
        with self._prepared(US, 40, Behaviour(), None) as (folder, run):
            run()
            cached = self._median(run)
            (folder / "prompt.md").write_text(clients.PROMPTS[0])
            (folder / "README.md").write_text("No suite reads this file.")
            idle = self._median(run)
        return [
            [
                title,
                f"{s.timing.seconds:.2f} s",
                f"{most} s, {self._holds(s.timing.seconds < most and not s.calls)}",
            ]
            for title, s, most in (("No affected suite", idle, 0.4), ("40 cases, all cached", cached, 1.5))
        ]

    def scale(self) -> list[list[str]]:
        small = self._median(lambda: self._once(US, 400, Behaviour(), None)).timing
        large = self._median(lambda: self._once(US, 4000, Behaviour(), None)).timing
        ratio = large.seconds / small.seconds
        times = f"{large.seconds:.1f} s against {small.seconds:.1f} s: {ratio:.1f}×"
        return [
            ["4,000 cases against 400, instant answers", times, f"11×, {self._holds(ratio <= 11)}"],
            [
                "4,000 cases, peak memory",
                f"{large.megabytes:.0f} MB",
                f"170 MB, {self._holds(large.megabytes < 170)}",
            ],
        ]


def _seconds(sample: Sample, by_cpu: bool) -> float:
    return sample.timing.cpu_seconds if by_cpu else sample.timing.seconds


def _version(executable: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        env = clients.environment(Path(home), StandIn().url)
        return subprocess.check_output([executable, "--version"], env=env, text=True).split()[-1]


def main() -> None:
    parts = [*WORKLOADS, "start-up", "scale"]
    parser = argparse.ArgumentParser(description="Time prompttest against a stand-in server.")
    parser.add_argument("--promptfoo", default=os.environ.get("PROMPTFOO"), metavar="EXECUTABLE")
    parser.add_argument("--inspect", default=os.environ.get("INSPECT"), metavar="EXECUTABLE")
    parser.add_argument("--repeats", type=int, default=3, help="for us and the bare client; peers run once")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[1:])
    options = parser.parse_args()

    everyone = {US: Client(sys.executable, clients.prompttest), BARE: Client(sys.executable, clients.bare)}
    peers = (
        ("promptfoo", options.promptfoo, clients.promptfoo),
        ("Inspect", options.inspect, clients.inspect),
    )
    for name, given, prepare in peers:
        if given:
            executable = str(Path(shutil.which(given) or sys.exit(f"{given} is not executable")).absolute())
            everyone[f"{name} {_version(executable)}"] = Client(executable, prepare)
    bench = Bench(everyone, options.repeats)
    compared = [bench.compare(work) for name, work in WORKLOADS.items() if name in options.only]
    alone = bench.start_up() if "start-up" in options.only else []
    alone += bench.scale() if "scale" in options.only else []

    machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    print(f"Measured on {machine}, Python {platform.python_version()}.")
    names = [name for name in everyone if name != BARE]
    for rows, headers in (
        (compared, ["Workload", *names, "Mark", "Ours to the mark", "Target"]),
        (alone, ["Run", US, "Target"]),
    ):
        if rows:
            print(f"\n{tabulate(rows, headers, tablefmt='github')}")
    sys.exit(bench.missed)


if __name__ == "__main__":
    main()
