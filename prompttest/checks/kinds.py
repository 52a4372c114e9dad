"""Every kind of check that a suite can name."""

from prompttest.checks import (
    equals,
    function,
    javascript,
    json_answer,
    json_schema,
    json_value,
    judge,
    language,
    logic,
    number,
    patterns,
    size,
    text,
    tools,
)
from prompttest.checks.check import CheckKind

# By the key that a suite writes.
KINDS: dict[str, type[CheckKind]] = {
    **text.KINDS,
    **equals.KINDS,
    **patterns.KINDS,
    **number.KINDS,
    **json_answer.KINDS,
    **json_value.KINDS,
    **json_schema.KINDS,
    **size.KINDS,
    **language.KINDS,
    **tools.KINDS,
    **judge.KINDS,
    **logic.KINDS,
    **javascript.KINDS,
    **function.KINDS,
}
# These take no value, so a suite may write just the name.
BARE_KINDS = ("valid_json", "json", "equals_expected")
