"""Configuration ids are in users' tags and records. These were made by 0.1.0, and must never change."""

import pytest

from tests.support.prompt_samples import DOTPROMPT, GITHUB, JINJA_FILES, NEWER, OLDER
from tests.support.suites import MODEL, ONE_CASE, loaded

APPLICATION = {"app.py": "def answer(request): ...", "lib/a.txt": "x"}
# The start of a suite, and its files.
SUITES = {
    "text": (f"prompt: p.md\n{MODEL}", {"p.md": "Hilf für {shop}, {{ name }}.\n"}),
    "with vars": (f"prompt: p.md\nvars: {{shop: Pans}}\n{MODEL}", {"p.md": "Help {shop}."}),
    "none": (f"prompt: p.md\ntemplate: none\n{MODEL}", {"p.md": "Keep {this}."}),
    "format": (f"prompt: p.md\ntemplate: format\n{MODEL}", {"p.md": "{{}} {n:03d}"}),
    "front matter": (f"prompt: SKILL.md\n{MODEL}", {"SKILL.md": "---\nname: x\n---\n\nBe kind.\n"}),
    "a .hbs file": (f"prompt: p.hbs\n{MODEL}", {"p.hbs": "Help {{shop}}."}),
    "a source file": (f"prompt: p.ts\n{MODEL}", {"p.ts": "export const P = `Be kind.`;"}),
    "jinja": (f"prompt: t/mail/p.j2\n{MODEL}", JINJA_FILES),
    "nunjucks": (f"prompt: p.njk\n{MODEL}", {"p.njk": "{{ a | dump }}"}),
    "messages": (f"prompt: p.yaml\n{MODEL}", {"p.yaml": "- system: Be kind.\n- user: '{input}'"}),
    "a key": (f"prompt: p.json:a.b\n{MODEL}", {"p.json": '{"a": {"b": "Be kind."}}'}),
    "python": (f"prompt: p.py:P\n{MODEL}", {"p.py": "P = 'Help {shop}.'\nP.format(shop=1)"}),
    "github": ("prompt: p.prompt.yml\n", {"p.prompt.yml": GITHUB}),
    "older prompty": ("prompt: p.prompty\n", {"p.prompty": OLDER, "tools.json": "[]"}),
    "newer prompty": ("prompt: p.prompty\n", {"p.prompty": NEWER}),
    "dotprompt": ("prompt: p.prompt\n", {"p.prompt": DOTPROMPT, "_rules.prompt": "One\n"}),
    "endpoint": ("prompt: p.md\nmodel: {provider: endpoint, name: a}\ndepends_on: [lib/]\n", APPLICATION),
}
IDS = {
    "text": "3b3c501efcac0398",
    "with vars": "8020860a9ed3d27e",
    "none": "c8c62daf50c1d719",
    "format": "ea0ddc9709aeb216",
    "front matter": "858c3ab75e1cc7ab",
    "a .hbs file": "c2b138f0d58533ee",
    "a source file": "84dee18a9bb0894c",
    "jinja": "dedb8c008afcf5e0",
    "nunjucks": "da31ae2432cb38c0",
    "messages": "e930d9932e0fc647",
    "a key": "e24cd5f8822af233",
    "python": "8020860a9ed3d27e",
    "github": "4356770462fc1163",
    "older prompty": "845a75771f0ffa31",
    "newer prompty": "bf761e32730a7591",
    "dotprompt": "53d7d7b7e2ab8a99",
    "endpoint": "79c1370549de3000",
}


@pytest.mark.parametrize("name", SUITES)
def test_a_configuration_keeps_the_id_that_the_first_release_gave_it(name):
    head, files = SUITES[name]
    assert loaded(head + ONE_CASE, files).suite.configuration.id == IDS[name]
