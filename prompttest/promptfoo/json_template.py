"""JSON with Nunjucks tags in it, which is only valid JSON once it is filled in."""

import json
import re

from prompttest.onboard.new_suite import Untranslatable

_TAG = r"\{\{.*?\}\}|\{%.*?%\}"
# A tag inside a string may hold quotes of its own.
_STRING = rf'"(?:{_TAG}|\\.|[^"\\])*+"'
_DUMPED = re.compile(r"\{\{-?\s*(.+?)\s*\|\s*(?:dump|tojson)(?:\s*\|\s*safe)?\s*-?\}\}")
_PLAIN_STRING = r'"(?:\\.|[^"\\])*+"'
_FIELD = rf'\s*"(?:role|content)"\s*:\s*{_PLAIN_STRING}\s*'
_MESSAGE_OR_TAG = re.compile(rf"(\{{{_FIELD},{_FIELD}\}})|(\{{%.*?%\}})|[\[\],\s]+|(.)", re.DOTALL)
_REMEDY = "write it as a list of messages whose texts hold the tags"


def as_valid_json(template: str) -> str:
    """Moves `{{ value | dump }}` into quotes, and escapes the quotes in tags. Block tags stay as they are."""

    def rewrite(piece: re.Match[str]) -> str:
        if piece[0].startswith('"'):
            escaped = re.sub(_TAG, lambda tag: re.sub(r'(?<!\\)"', r'\\"', tag[0]), piece[0])
            return escaped.replace("\n", "\\n")
        dumped = _DUMPED.fullmatch(piece[0])
        return json.dumps(f"{{{{ {dumped[1]} }}}}", ensure_ascii=False) if dumped else piece[0]

    return re.sub(f"{_STRING}|{_TAG}", rewrite, template)


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def as_prompty(template: str) -> str:
    """Rewrites a list of messages as a .prompty, the one format in which tags can add or drop messages."""
    lines = []
    # The commas between messages need no condition there.
    without_commas = re.sub(r"\{%-?\s*if [^%]*%\}\s*,\s*\{%-?\s*endif\s*-?%\}", "", as_valid_json(template))
    for message, tag, other in _MESSAGE_OR_TAG.findall(without_commas):
        if other or (message and not is_json(message)):
            raise Untranslatable("it is no list of messages with a role and a text each", _REMEDY)
        if tag:
            # Trimming would join the line of a role to the text before it.
            lines.append(re.sub(r"(?<=^\{%)-|-(?=%\}$)", "", tag))
        elif message:
            fields = json.loads(message)
            text = fields.get("content", "")
            if len(fields) < 2 or re.search(r"(?im)^[\s#]*(system|developer|user|assistant)\s*:\s*$", text):
                raise Untranslatable("a line of its text would start a new message", _REMEDY)
            lines += [f"{fields['role']}:", text]
    return "\n".join(lines)


def without_images(text: str) -> tuple[str, tuple[str, ...]]:
    """Gives a JSON list of messages without the image parts that variables fill, and those variables."""
    if not is_json(text) or not isinstance(messages := json.loads(text), list) or not messages:
        return text, ()
    # A case's attachments go with the last message.
    last = messages[-1]
    if not isinstance(last, dict) or last.get("role") != "user" or not isinstance(last.get("content"), list):
        return text, ()
    names, others = [], []
    for part in last["content"]:
        tags = re.findall(r"\{\{ *(\w+) *\}\}", json.dumps(part))
        if (
            isinstance(part, dict)
            and part.get("type") in ("image_url", "input_image", "image")
            and len(tags) == 1
        ):
            names += tags
        else:
            others.append(part)
    last["content"] = others
    return json.dumps(messages, ensure_ascii=False, indent=2), tuple(names)
