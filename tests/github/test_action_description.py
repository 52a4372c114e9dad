"""The action's requests and the fake's replies, against GitHub's published REST description.

PROMPTTEST_GITHUB_OPENAPI names generated/api.github.com.json of the npm package @octokit/openapi.
"""

import json
import os
from pathlib import Path

import jsonschema
import pytest

from tests.github.test_action_applications import TAGGING, app, app_suite
from tests.github.test_action_batches import delete_tags
from tests.support.github import OUTSIDE_THE_REPOSITORY, ROUTES, Token
from tests.support.github_runner import PERMISSIONS
from tests.support.github_site import REGRESSED

pytest_plugins = ["tests.support.github_site"]
DESCRIPTION = os.environ.get("PROMPTTEST_GITHUB_OPENAPI")


def resolved(root, node):
    while "$ref" in node:
        _, section, kind, name = node["$ref"].split("/")
        node = root[section][kind][name]
    return node


def variants(root, schemas):
    for schema in (resolved(root, each) for each in schemas):
        yield schema
        yield from variants(root, [s for key in ("anyOf", "oneOf", "allOf") for s in schema.get(key, [])])


def assert_described(root, schemas, value, where):
    """Fields may be left out, but each one that is there must be GitHub's, with GitHub's type."""
    known = list(variants(root, schemas))
    assert known, f"{where} is not described"
    if isinstance(value, dict):
        for key, item in value.items():
            fields = [each["properties"][key] for each in known if key in each.get("properties", {})]
            assert_described(root, fields, item, f"{where}.{key}")
    elif isinstance(value, list):
        for item in value:
            assert_described(root, [each["items"] for each in known if "items" in each], item, where)
    elif value is None:
        assert any(each.get("nullable") for each in known), where
    else:
        fitting = [each for each in known if each.get("type") == {str: "string", int: "integer"}[type(value)]]
        assert any(value in each.get("enum", [value]) for each in fitting), where


@pytest.mark.skipif(not DESCRIPTION, reason="PROMPTTEST_GITHUB_OPENAPI is not set")
def test_every_route_is_used_and_is_as_github_describes_it(site):
    site.github.fail("POST .*check-runs", after=True)
    site.github.tokens["ghp_a"] = Token(PERMISSIONS, "wren")
    site.open(REGRESSED).run(inputs={"github-token": "ghp_a"})
    pull = site.open(REGRESSED)
    site.run(pull.label())
    site.run(pull.label())
    site.run(pull.land(), inputs={"tag": "true"}, permissions=PERMISSIONS | {"contents": "write"})
    site.run(site.on_branch("schedule"))
    # For a tag that is made again, the acceptance is searched for.
    delete_tags(site)
    site.run(site.push({}), **TAGGING)
    # An application's tags are numbered, so they are listed.
    site.run(site.push({**app(), **app_suite()}), **TAGGING)
    assert {(each.method, each.template) for each in site.github.exchanges} == ROUTES.keys()
    assert not site.github.strays

    root = json.loads(Path(DESCRIPTION).read_bytes())
    for each in site.github.exchanges:
        path = ("" if each.template in OUTSIDE_THE_REPOSITORY else "/repos/{owner}/{repo}") + each.template
        operation = root["paths"][path.replace("*", "")][each.method.lower()]
        assert each.headers["x-github-api-version"] == "2022-11-28"
        assert each.query.keys() <= {resolved(root, p)["name"] for p in operation.get("parameters", [])}
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.Draft4Validator(schema).validate(each.body)
            assert_described(root, [schema], each.body, path)
        # The description does not list the refusals of a token.
        if each.reply.status != 403:
            response = resolved(root, operation["responses"][str(each.reply.status)])
            assert_described(root, [response["content"]["application/json"]["schema"]], each.reply.body, path)
