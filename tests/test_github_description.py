"""Our requests and the fake's replies, against GitHub's published REST description.

Set PROMPTTEST_GITHUB_OPENAPI to `generated/api.github.com.json` from npm's @octokit/openapi.
"""

import json
import os
from pathlib import Path

import jsonschema
import pytest

from tests.support.fake_github import ROUTES, refusal
from tests.support.project import NEW_PROMPT

pytestmark = pytest.mark.skipif(
    "PROMPTTEST_GITHUB_OPENAPI" not in os.environ, reason="needs GitHub's description"
)


class Description:
    def __init__(self):
        self.root = json.loads(Path(os.environ["PROMPTTEST_GITHUB_OPENAPI"]).read_bytes())

    def resolved(self, node):
        while "$ref" in node:
            _, section, kind, name = node["$ref"].split("/")
            node = self.root[section][kind][name]
        return node

    def shapes(self, schema):
        schema = self.resolved(schema)
        others = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
        return [schema, *(shape for other in others for shape in self.shapes(other))]

    def assert_describes(self, schema, value, where):
        """Every field is one that GitHub has, with its type. The fake may leave fields out."""
        shapes = self.shapes(schema)
        if isinstance(value, dict):
            for key, item in value.items():
                known = [shape["properties"][key] for shape in shapes if key in shape.get("properties", {})]
                assert known, f"{where}.{key}"
                self.assert_describes({"anyOf": known}, item, f"{where}.{key}")
        elif isinstance(value, list):
            for item in value:
                self.assert_describes({"anyOf": [s["items"] for s in shapes if "items" in s]}, item, where)
        elif value is not None:
            assert {str: "string", int: "integer"}[type(value)] in [shape.get("type") for shape in shapes], (
                where
            )


def test_every_exchange_fits_the_description(hub, github):
    hub.inputs["tag"] = "true"
    github.faults = [("post_check", refusal(502, "Bad Gateway"), True)]
    pull = hub.open({"prompt.md": NEW_PROMPT})
    hub.test(pull)
    hub.label(pull, "triager")
    hub.label(pull, "writer")
    hub.merge(pull)
    hub.run(hub.trigger("schedule"))
    assert {(method, route) for method, route, *_ in github.exchanges} == set(ROUTES)

    description = Description()
    for method, route, query, body, reply in github.exchanges:
        operation = description.root["paths"][f"/repos/{{owner}}/{{repo}}{route}"][method.lower()]
        assert set(query) <= {description.resolved(each)["name"] for each in operation["parameters"]}
        if body:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.Draft4Validator(schema).validate(body)
            description.assert_describes(schema, body, route)
        response = description.resolved(operation["responses"][str(reply.status)])
        description.assert_describes(response["content"]["application/json"]["schema"], reply.body, route)
