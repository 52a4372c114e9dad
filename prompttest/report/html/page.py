"""Fills a template. All text is escaped here, and only our own style and script may run."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from prompttest.report import wording
from prompttest.report.html import view


def render_page(
    template: str, scripts: Sequence[str] = (), styles: Sequence[str] = (), **values: object
) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, view=view)
    environment.policies["json.dumps_function"] = _dump
    style = "\n".join(map(_read, ["page.css", *styles]))
    script = "\n".join(map(_read, scripts))
    return environment.get_template(template).render(
        style=style, script=script, policy=_policy(style, script), **values
    )


def _read(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _printable(value: Any) -> Any:
    """Text that is marked as markup is ours, or has been through here already."""
    if isinstance(value, str):
        return value if hasattr(value, "__html__") else wording.printable(value)
    if isinstance(value, list | tuple):
        return [_printable(each) for each in value]
    if isinstance(value, dict):
        return {key: _printable(each) for key, each in value.items()}
    return value


def _dump(value: object, **_: object) -> str:
    """For Jinja's `tojson`, which goes on to escape whatever could end a script element."""
    return json.dumps(_printable(value), ensure_ascii=False, separators=(",", ":"))


def _policy(style: str, script: str) -> str:
    def source(text: str) -> str:
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        return f"'sha256-{digest}'" if text else "'none'"

    return (
        f"default-src 'none'; style-src {source(style)}; script-src {source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
