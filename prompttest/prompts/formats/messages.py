"""Lists of messages, in a prompt or in a case's input."""

from prompttest.core.nodes import Fields, Items, Node, Text, as_choice, as_fields, as_text, error_at

ROLES = ("system", "developer", "user", "assistant")


def read_message(node: Node) -> tuple[str, Text]:
    """Reads the role and the text of `{role: user, content: Hi}`, or of `{user: Hi}` for short."""
    if isinstance(node, Fields) and len(node) == 1:
        ((key, value),) = node.items()
        if key.lower() in ROLES:
            return key.lower(), as_text(value, "a message's content")
    fields = as_fields(node, "a message", ("role", "content"))
    if len(fields) < 2:
        raise error_at(fields, "a message needs a role and content", "write it as {role: user, content: Hi}")
    return as_choice(fields["role"], "a role", ROLES), read_content(fields["content"])


def read_content(content: Node) -> Text:
    """Reads text, or joins a list of parts such as `{type: text, text: Hi}`."""
    parts = content if isinstance(content, Items) else []
    if not parts or not all(isinstance(part, Fields) and "text" in part for part in parts):
        return as_text(content, "a message's content")
    texts = [as_text(as_fields(part, "a text part", ("type", "text"))["text"], "text") for part in parts]
    return Text("".join(texts), texts[0].path, texts[0].line)
