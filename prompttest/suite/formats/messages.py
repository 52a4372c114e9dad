"""Lists of messages, in a prompt or in a case's input."""

from prompttest.nodes import Fields, Items, Node, Text, as_choice, as_fields, as_text, error_at

ROLES = ("system", "developer", "user", "assistant")


def read_message(node: Node) -> tuple[str, Text]:
    """`{role: user, content: Hi}`, or `{user: Hi}` for short."""
    if isinstance(node, Fields) and len(node) == 1 and (role := next(iter(node)).lower()) in ROLES:
        return role, as_text(next(iter(node.values())), "a message's content")
    fields = as_fields(node, "a message", ("role", "content"))
    if len(fields) < 2:
        raise error_at(fields, "a message needs a role and content", "write it as {role: user, content: Hi}")
    content = fields["content"]
    if isinstance(content, Items) and content and all(isinstance(p, Fields) and "text" in p for p in content):
        texts = [
            as_text(as_fields(part, "a text part", ("type", "text"))["text"], "text") for part in content
        ]
        content = Text("".join(texts), texts[0].path, texts[0].line)
    return as_choice(fields["role"], "a role", ROLES), as_text(content, "a message's content")
