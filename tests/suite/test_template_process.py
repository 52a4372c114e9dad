"""The child process in which templates run."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from prompttest.prompts.prompt import TEXT, Part, Prompt
from prompttest.prompts.templates import isolation
from tests.support.suites import ROOT, refusal

ENDLESS = "{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3
RENDER = """
import sys
from prompttest.prompts.prompt import TEXT, Part, Prompt
prompt = Prompt("p", "p", (Part(TEXT, "{{ a }}", "p"),), sys.argv[1])
print(prompt.render((), {"a": "ok"})[0]["content"], flush=True)
"""


def fill(text, **values):
    return Prompt("p", "p", (Part(TEXT, text, "p"),), "jinja").render((), values)[0]["content"]


def start(code, *arguments, folder=ROOT, **more):
    command = [sys.executable, "-P", "-c", code, *arguments]
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, **more)


def test_threads_each_get_their_own_text_even_while_a_template_ends_the_child():
    with ThreadPoolExecutor(8) as pool:
        refused = pool.submit(refusal, fill, ENDLESS)
        filled = list(pool.map(lambda n: fill("{{ n }}", n=n), range(200)))
    assert filled == [str(n) for n in range(200)]
    assert "takes over" in refused.result()


def test_one_child_serves_all_templates():
    fill("{{ 1 }}")
    first = isolation.CHILD.process.pid
    refusal(fill, "{{ 'x' * 10**10 }}")
    assert (fill("{{ 2 }}"), isolation.CHILD.process.pid) == ("2", first)


@pytest.mark.parametrize(("engine", "starts_child"), [("default", False), ("jinja", True)])
def test_only_an_engine_that_computes_starts_a_process(engine, starts_child):
    watch = "import sys; sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and print('child'))"
    assert start(watch + RENDER, engine).communicate()[0].split() == ["child"] * starts_child + ["ok"]


def test_the_child_imports_nothing_from_the_checkout(tmp_path):
    (tmp_path / "jinja2.py").write_text("raise SystemExit(9)")
    assert start(RENDER, "jinja", folder=tmp_path).communicate()[0] == "ok\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_child_ends_when_its_parent_is_killed():
    # Both inherit the pipe's writing end, so reading from it ends only once both are gone.
    reading, writing = os.pipe()
    inherit = f"import subprocess as s, functools as f; s.Popen = f.partial(s.Popen, pass_fds=[{writing}])"
    code = f"import prompttest.prompts.templates.isolation\n{inherit}{RENDER}input()"
    with start(code, "jinja", pass_fds=[writing], stdin=subprocess.PIPE) as parent:
        os.close(writing)
        assert parent.stdout.readline() == "ok\n"
        parent.send_signal(signal.SIGKILL)
    with os.fdopen(reading) as pipe:
        assert pipe.read() == ""
