"""GitHub's `.prompt.yml`."""

from prompttest.core.documents import parse_json
from prompttest.core.nodes import Fields, Items, Node, Text, as_choice, as_fields, error_at, require, typed
from prompttest.prompts.formats import wire
from prompttest.prompts.formats.prompt_file import PromptFile, section, word
from prompttest.prompts.formats.structured import read_message
from prompttest.prompts.prompt import Part

_OWN_KEYS = ("modelParameters", "responseFormat", "jsonSchema", "testData", "evaluators")
_PARAMETERS = ("maxTokens", "temperature", "topP")


def is_github_prompt(node: Node, path: str) -> bool:
    if not isinstance(node, Fields) or "messages" not in node:
        return False
    return (
        path.lower().endswith((".prompt.yml", ".prompt.yaml"))
        or any(key in node for key in _OWN_KEYS)
        or "/" in (word(node.get("model")) or "")
    )


def read_github_prompt(fields: Fields) -> PromptFile:
    if not isinstance(messages := fields["messages"], Items):
        raise error_at(messages, "messages must be a list", "write each as - {role: user, content: Hi}")
    parts = tuple(Part(role, str(text), text.path, text.line) for role, text in map(read_message, messages))
    file = PromptFile("github", parts, fields)
    file.note_unknown(fields, "the file", ("name", "description", "model", "messages", *_OWN_KEYS))
    if reference := word(fields.get("model")):
        file.provider, file.model_name = wire.split_model(reference)
    given = section(fields, "modelParameters")
    for key in given:
        if key not in _PARAMETERS:
            remedy = "to send it, put it under the suite's model params"
            file.leave_out(key, f'"{key}" is not sent, as GitHub did not send it either', remedy)
    file.params = wire.parameters(
        file.provider, {str(k): typed(v) for k, v in given.items() if k in _PARAMETERS}
    )
    if word(fields.get("responseFormat")):
        _read_response_format(fields, file)
    return file


def _read_response_format(fields: Fields, file: PromptFile) -> None:
    wanted = as_choice(fields["responseFormat"], "responseFormat", ("text", "json_object", "json_schema"))
    about = {}
    if wanted == "json_schema":
        node = require(fields, "jsonSchema", "the file", """'{"name": "reply", "schema": {...}}'""")
        wrapper = as_fields(
            parse_json(node, node.path, node.line) if isinstance(node, Text) else node, "jsonSchema"
        )
        file.schema = typed(as_fields(require(wrapper, "schema", "jsonSchema", "{...}"), "the schema"))
        about = {key: typed(wrapper[key]) for key in ("name", "description", "strict") if key in wrapper}
    if wanted != "text":
        file.params |= wire.json_output(file.provider, file.schema, **about)
