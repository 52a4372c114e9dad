"""Reads what a suite says about the user's own application: its entry point and `depends_on`."""

import hashlib
from dataclasses import replace

from prompttest.core.ids import digest
from prompttest.core.nodes import Fields, as_fields, as_list, as_text, error_at, errors_at
from prompttest.models.types import APPLICATIONS, Model
from prompttest.repo.files import Files, relative_to
from prompttest.suite.check_reader import read_function

KEYS = ("depends_on",)


def tests_an_application(fields: Fields) -> bool:
    model = fields.get("model")
    return isinstance(model, Fields) and str(model.get("provider")).strip().lower() in APPLICATIONS


def read_dependencies(fields: Fields, files: Files) -> dict[str, str]:
    """Gives a hash of each file that `depends_on` names, by its path."""
    hashes = {}
    for node in as_list(fields.get("depends_on")):
        with errors_at(node):
            pattern = relative_to(fields.path, as_text(node, "depends_on"))
            if str(node).endswith("/"):
                pattern += "/**"
            for path in files.glob(pattern):
                content = files.bytes(path).replace(b"\r\n", b"\n")
                hashes[path] = hashlib.sha256(content).hexdigest()
    return hashes


def with_code(model: Model, fields: Fields, files: Files, dependencies: dict[str, str]) -> Model:
    """Adds a hash of its code to an application, so that a change of the code is a new configuration."""
    if not model.is_application:
        if dependencies:
            raise error_at(
                fields["depends_on"],
                "depends_on is for a model that is your own application",
                "remove it, or use provider: python or provider: endpoint",
            )
        return model
    if model.provider == "endpoint" and "depends_on" not in fields:
        remedy = "list its files, so that their changes are tested"
        raise error_at(fields["model"], "an endpoint needs depends_on", remedy)
    source = None
    if model.provider == "python":
        written = as_text(as_fields(fields["model"], "model")["name"], "the model's name")
        model = replace(model, name=read_function(files, fields.path, written)[0].strip())
        source = files.text(model.name.rpartition(":")[0])
    return replace(model, code=digest(source, sorted(dependencies.items())))
