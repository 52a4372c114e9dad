"""The libraries that are loaded late, through entrypoint.py. With PROMPTTEST_ENTRY_COMMAND, in the image.

The image leaves out parts of some libraries, so only a run in it shows that nothing we need is among them.
"""

from openpyxl import Workbook

from tests.support.github_site import suite
from tests.support.project import SUITE
from tests.support.providers_fake import MODELS, FakeProviders

pytest_plugins = ["tests.support.github_site"]


def typescript_prompt(rule):
    return {"prompt.ts": f"export const SYSTEM: string = `You speak for {{{{ shop | upper }}}}. {rule}`;\n"}


def test_a_workbook_javascript_jinja_typescript_and_signing_work_together(site, tmp_path):
    workbook = Workbook()
    for row in (["id", "input", "shop"], ["refund", "A refund?", "acme"], ["delivery", "When?", "acme"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "cases.xlsx")
    text = suite(
        prompt="prompt.ts:SYSTEM",
        template="jinja",
        model=MODELS["converse"],
        cases=[{"file": "cases.xlsx"}],
        every_case=[{"javascript": "output.startsWith('ok')"}],
    )
    workbook_file = {"cases.xlsx": (tmp_path / "cases.xlsx").read_bytes()}
    site.push({SUITE: text, **workbook_file, **typescript_prompt("Be kind.")})

    with FakeProviders() as bedrock:
        bedrock.script = lambda asked: "no" if "Refuse" in asked.system and "refund" in asked.input else "ok"
        ran = site.open(typescript_prompt("Refuse refunds.")).run(own_process=True, env=bedrock.env)

    assert ran.verdict == "needs_acceptance" and "`refund`" in ran.summary, ran.log
    assert {asked.system for asked in bedrock.conversations} == {
        "You speak for ACME. Be kind.",
        "You speak for ACME. Refuse refunds.",
    }
    for asked in bedrock.conversations:
        assert asked.received.headers["authorization"].startswith("AWS4-HMAC-SHA256 ")
