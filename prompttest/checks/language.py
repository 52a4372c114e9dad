"""The `language` check."""

from prompttest.checks.check import Context, Kind, Subject, Test
from prompttest.nodes import Node, as_text, error_at


def _read(node: Node, context: Context) -> Test:
    from prompttest.checks.language_id import identify, known_languages

    # A region, as in pt-BR, cannot be told from a short answer.
    wanted = as_text(node, "the language").lower().replace("_", "-").partition("-")[0]
    if wanted not in known_languages():
        raise error_at(node, f'unknown language "{node}"', "use a two-letter code, such as ar, de, en or hi")

    def failure(subject: Subject) -> str | None:
        found = identify(subject.answer.text, wanted)
        return None if found == wanted else f"is in {found or 'no language'}, not {wanted}"

    return Test(failure)


KINDS = {
    "language": Kind(_read, {"type": "string", "description": "The answer is in this ISO 639-1 language."})
}
