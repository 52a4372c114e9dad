"""Time 400 runs through an application against a bare client, with answers that take 500 ms.

    python benchmarks/applications.py [python] [node] [command] [large] [writing]

Each makes 400 calls to the stand-in server of speed.py, up to 64 at once. The gate's time is the whole
command: 40 cases, 5 runs, two versions, an empty cache. It exits 1 if `python` takes over twice the bare
client's time.

`python` is the example application, on the `openai` package. `large` is the same in a repository of 50,000
files, and `writing` adds to a log in its folder in each run. `node` is a function and `command` a script,
both on npm's `openai`, which this installs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_clients as clients
import yaml
from speed_server import Behaviour, StandIn

CASES = 40
MAX_RATIO = 2
FILES = 50_000
EXAMPLE = Path(__file__).parents[1] / "examples/application/app.py"
PYTHON = EXAMPLE.read_text().replace("HuggingFaceTB/SmolLM2-135M-Instruct", clients.MODEL)
WRITING = PYTHON.replace(
    "    return reply_to", '    print("asked", file=open("app.log", "a"))\n    return reply_to'
)
NODE = f"""import OpenAI from "openai";
const client = new OpenAI();
export async function answer(request) {{
  const messages = [{{ role: "system", content: "Answer in one sentence." }}, ...request.messages];
  const reply = await client.chat.completions.create({{ model: "{clients.MODEL}", messages }});
  return reply.choices[0].message.content;
}}
"""
COMMAND = f"""{NODE}import {{ readFileSync }} from "node:fs";
console.log(await answer(JSON.parse(readFileSync(0, "utf8"))));
"""
# By name: the provider, what the suite names, the file and its source.
KINDS = {
    "python": ("python", "app.py:answer", "app.py", PYTHON),
    "node": ("javascript", "app.mjs:answer", "app.mjs", NODE),
    "command": ("command", "node app.mjs", "app.mjs", COMMAND),
    "large": ("python", "app.py:answer", "app.py", PYTHON),
    "writing": ("python", "app.py:answer", "app.py", WRITING),
}


def through_application(kind: str, folder: Path) -> list[str]:
    """Commits speed.py's suite with the application in the model's place, and then edits its prompt."""
    provider, name, file, source = KINDS[kind]
    (folder / file).write_text(source)
    (folder / ".gitignore").write_text("node_modules\n")
    if file.endswith(".mjs"):
        subprocess.run(["npm", "install", "--silent", "--prefix", str(folder), "openai"], check=True)
    for number in range(FILES if kind == "large" else 0):
        path = folder / f"src/{number // 20}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"NUMBER = {number}\n" * 100)
    command = clients.prompttest(sys.executable, folder, CASES, None)
    suite_file = folder / "shop.prompttest.yaml"
    suite = yaml.safe_load(suite_file.read_text())
    del suite["prompt"]
    suite_file.write_text(yaml.safe_dump({**suite, "model": {"provider": provider, "name": name}}))
    git = [
        "git",
        "-c",
        "user.name=benchmark",
        "-c",
        "user.email=benchmark@example.invalid",
        "-c",
        "gc.auto=0",
    ]
    commit = [*git, "commit", "-qam", "Test the application"]
    subprocess.run(commit, cwd=folder, env={"PATH": os.environ["PATH"]}, check=True)
    (folder / file).write_text(source.replace("in one sentence", "in one short sentence"))
    return command


def measure(kind: str, server: StandIn) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "work")
        folder.mkdir()
        if kind == "bare":
            command = clients.bare(sys.executable, folder, CASES, None)
        else:
            command = through_application(kind, folder)
        server.reset(Behaviour(answer_seconds=0.5))
        timing = clients.timed(command, folder, clients.environment(Path(scratch), server.url))
        output = Path(scratch, "output.log").read_text()
    assert (timing.exit_code, server.answers) == (0, 2 * clients.RUNS * CASES), (server.answers, output)
    return timing.seconds


def main() -> int:
    server = StandIn()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    bare_seconds, ratios = measure("bare", server), {}
    print(f"bare: {bare_seconds:.2f} s")
    for kind in sys.argv[1:] or KINDS:
        seconds = measure(kind, server)
        ratios[kind] = seconds / bare_seconds
        print(f"{kind}: {seconds:.2f} s, {ratios[kind]:.2f} times the bare client")
    return int(ratios.get("python", 0) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
