"""Every kind of check that a suite can name."""

from prompttest.checks import (
    equals,
    function,
    javascript,
    json_answer,
    json_schema,
    judge,
    language_id,
    logic,
    number,
    regex,
    size,
    text,
    tools,
)
from prompttest.checks.check import CheckKind

# By the key that a suite writes.
KINDS: dict[str, type[CheckKind]] = {
    **text.KINDS,
    **equals.KINDS,
    **regex.KINDS,
    **number.KINDS,
    **json_answer.KINDS,
    **json_schema.KINDS,
    **size.KINDS,
    **language_id.KINDS,
    **tools.KINDS,
    **judge.KINDS,
    **logic.KINDS,
    **javascript.KINDS,
    **function.KINDS,
}
# These take no value, so a suite may write just the name.
BARE_KINDS = ("valid_json", "json", "equals_expected")
