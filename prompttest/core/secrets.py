"""Finds the keys that a run was given, and hides them in any text that is shown or stored."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

HIDDEN = "[key]"
# A key that is shorter than one block is hidden only where it stands as a word of its own.
BLOCK_CHARACTERS = 6
# A part of a key is hidden from this length on. Such a part always holds one whole block of the key.
MIN_PART_CHARACTERS = 2 * BLOCK_CHARACTERS
# The same, for a part that is only lower-case words.
MIN_PROSE_PART_CHARACTERS = 16

# These names hold a secret, whatever the value looks like.
_SECRET_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|PASSCODE|SECRET|TOKEN|AUTHORIZATION|(^|[\W_])(PASS|PIN|PAT)|[\W_]PWD"
    r"|(API|ACCESS|AUTH|SECRET|PRIVATE|MASTER|ADMIN|SIGNING|ENCRYPTION|LICENSE)[\W_]?KEY)"
    r"[\W_]?(\d*|PROD|PRODUCTION|STAGING|DEV|TEST|CI)$",
    re.IGNORECASE,
)
# Such as MAX_OUTPUT_TOKEN, which is about a model's tokens.
_MODEL_TOKEN_NAME = re.compile(r"(^|[\W_])(MAX|MIN|PER|EOS|STOP)[\W_].*TOKEN$", re.IGNORECASE)
# These may hold a secret or a setting, as STRIPE_KEY and SORT_KEY do. The value tells which.
_UNCLEAR_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|SIGNATURE|COOKIE|AUTHORIZATION)S?([\W_\d]|$)"
    r"|(^|[\W_])(AUTH|SIG)$",
    re.IGNORECASE,
)
# Wherever these stand in a name, as in DB_PASSWORD_REPLICA, only a few characters are a setting.
_PASSWORD_WORD = re.compile(r"PASSW|PASSPHRASE|SECRET|CREDENTIAL", re.IGNORECASE)
# A few characters, or a short number, word or pair of words. Any text may hold such a value by chance.
_PLAIN = re.compile(r".{,5}|(?=.{,13}$)(([A-Z]?[a-z]+|[A-Z]+)([ _-]([a-z]+|[A-Z]+))?|\d+)")
# A password that only repeats one of these, as in a test database, is no secret.
_ACCOUNT_NAME = re.compile(r"(USER|USERNAME|_DB|DATABASE|DB_NAME)$", re.IGNORECASE)
# Such as TOKEN_FILE or SECRET_NAME, which only say where a secret is.
_POINTER_NAME = re.compile(r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|NAME|HEADER|TYPE)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"://([^\s/:@]*):([^\s/]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&#\s]+)")
_AUTHORIZATION_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{12})\S{16,}")

# People give a server that needs no key one made of these words.
_STAND_IN = re.compile(
    r"((sk|no|not|none|null|needed|required|used|unused|api|key|token|secret|password|your|my|here|any"
    r"|anything|whatever|empty|dummy|fake|test|example|placeholder|changeme|local|ollama|vllm|lm|studio"
    r"|true|false|x)[ _-]?)+",
    re.IGNORECASE,
)
# Switches, and the passwords and keys that examples and containers come with.
_WELL_KNOWN = re.compile(
    r".?|\W{,5}|todo|testing|yes|on|off|n/?a|foo|bar|abc|123|dev|mock|stub|unset|undefined"
    r"|production|llama|root|admin|user|guest|pass|default|postgres|mysql|redis|mongo|neo4j",
    re.IGNORECASE,
)
# In JSON text, the letter of an escape such as \n belongs to no word.
_ENDS_IN_WORD = re.compile(r"(?<!\\)[A-Za-z\d]\Z")
_WORD_CHARACTER = re.compile(r"[A-Za-z\d]")
_PLAIN_PROSE = re.compile(r"[a-z _-]*")
_ESCAPE = re.compile(r"(?:\\+(?:u00|x)|%(?:25)*)([2-7][0-9A-Fa-f])|\\+(/)|(&#?\w{2,6};)")


class Secrets:
    """The keys to hide. Safe to use from several threads."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._keys: list[str] = []
        self._spellings: tuple[str, ...] = ()
        self._public: set[str] = set()
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key not in self._keys and not _is_placeholder(key):
                self._keys.append(key)
                self._spellings += self._spellings_to_hide(key)

    def spare(self, texts: Iterable[str]) -> None:
        """Takes these texts as public. A plain key that they have as a word, such as `order`, is none."""
        self._public.update(texts)
        self._spellings = tuple(each for key in self._keys for each in self._spellings_to_hide(key))

    def _spellings_to_hide(self, key: str) -> tuple[str, ...]:
        if _PLAIN.fullmatch(key) and any(
            key in text and _hide(text, (key,)) != text for text in self._public
        ):
            return ()
        return _spellings_of(key)

    def without_plain_keys(self) -> "Secrets":
        """For text whose writer never saw the environment, and so can hold a plain key only by chance."""
        unmistakable = Secrets()
        unmistakable._spellings = _unmistakable_spellings(tuple(self._keys))
        return unmistakable

    def hide(self, text: str) -> str:
        """Replaces each key, also where it is escaped or cut short."""
        return _hide(text, self._spellings)


@lru_cache(maxsize=8)
def _unmistakable_spellings(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(each for key in keys if not _PLAIN.fullmatch(key) for each in _spellings_of(key))


def is_stand_in(key: str) -> bool:
    """Whether no provider would take this API key. The cache keys of recorded calls depend on it."""
    return len(key) < BLOCK_CHARACTERS or bool(_STAND_IN.fullmatch(key)) or key == "undefined"


def _is_placeholder(key: str) -> bool:
    return bool(_STAND_IN.fullmatch(key) or _WELL_KNOWN.fullmatch(key))


def _is_secret(name: str, value: str) -> bool:
    if _SECRET_NAME.search(name) and not _MODEL_TOKEN_NAME.search(name):
        return True
    is_password = _PASSWORD_WORD.search(name) and len(value) >= BLOCK_CHARACTERS
    return bool(_UNCLEAR_NAME.search(name) and (is_password or not _PLAIN.fullmatch(value)))


def keys_in_environment(env: Mapping[str, str]) -> Iterator[str]:
    """The values of variables that are named like secrets, and the secrets inside addresses."""
    accounts = {value for name, value in env.items() if _ACCOUNT_NAME.search(name)}
    for name, value in env.items():
        key = _AUTHORIZATION_SCHEME.sub("", value.strip())
        is_account = key in accounts and _PLAIN.fullmatch(key)
        if _is_secret(name, key) and not _POINTER_NAME.search(name) and not is_account:
            yield key
        if "://" in value:
            yield from _keys_in_address(value)


def keys_in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    """The values that are named like secrets or look random. A mark such as `X-Source: ci` is none."""
    for name, value in headers.items():
        if _is_secret(name, value) or _AUTHORIZATION_SCHEME.match(value) or _RANDOM.fullmatch(value):
            yield _AUTHORIZATION_SCHEME.sub("", value)


def _keys_in_address(address: str) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(address):
        if password != user or not _PLAIN.fullmatch(password):
            yield unquote(password)
        yield _base64(unquote(f"{user}:{password}"))
    parameters = {name: unquote_plus(value) for name, value in _URL_PARAMETER.findall(address)}
    yield from keys_in_headers(parameters)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def _spellings_of(key: str) -> tuple[str, ...]:
    """The key, and the forms of it that `_unescape` does not lead back to it."""
    forms = (key, _unescape(key), key.replace(" ", "+"), json.dumps(key)[1:-1], _base64(key))
    return tuple(dict.fromkeys(forms))


def _unescape(text: str) -> str:
    """Undoes the escapes that JSON, URLs and HTML use for ASCII characters."""

    def character(match: re.Match[str]) -> str:
        code, slash, entity = match.groups()
        if code:
            return chr(int(code, 16))
        return slash or html.unescape(entity)

    return _ESCAPE.sub(character, text)


def _hide(text: str, keys: tuple[str, ...]) -> str:
    """Text without a key is given back as it is. Text with one also loses its escapes."""
    if not keys:
        return text
    plain = _unescape(text)
    spans: list[tuple[int, int]] = []
    for key, offset, block in _blocks_of(keys):
        if block in plain:
            spans += _spans_of(key, offset, plain)
    if not spans:
        return text
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [plain[position:start], HIDDEN]
        position = max(position, end)
    return "".join(pieces) + plain[position:]


@lru_cache(maxsize=8)
def _blocks_of(keys: tuple[str, ...]) -> list[tuple[str, int, str]]:
    """Cuts the keys into blocks, which are quick to search for. Gives each with its key and offset."""
    return [
        (key, offset, key[offset : offset + BLOCK_CHARACTERS])
        for key in keys
        for offset in range(0, max(1, len(key) - BLOCK_CHARACTERS + 1), BLOCK_CHARACTERS)
    ]


def _spans_of(key: str, offset: int, text: str) -> Iterator[tuple[int, int]]:
    """Finds one block of the key, widens each find as far as it matches, and gives those that tell."""
    block = key[offset : offset + BLOCK_CHARACTERS]
    found = text.find(block)
    while found >= 0:
        before = text[max(0, found - offset) : found]
        start = found - _shared_length(before[::-1], key[:offset][::-1])
        end = found + _shared_length(text[found : found + len(key)], key[offset:])
        is_chance = len(key) < BLOCK_CHARACTERS and _is_inside_word(text, start, end)
        if not is_chance and _gives_away(text[start:end], key, is_clipped=text.startswith("…", end)):
            yield start, end
        found = text.find(block, found + 1)


def _is_inside_word(text: str, start: int, end: int) -> bool:
    return bool(_ENDS_IN_WORD.search(text[max(0, start - 2) : start]) or _WORD_CHARACTER.match(text, end))


def _shared_length(one: str, other: str) -> int:
    """How many characters the two have in common at their start."""
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return length


def _gives_away(part: str, key: str, is_clipped: bool) -> bool:
    if part == key or (is_clipped and key.startswith(part)):
        return True
    # One or two words of a passphrase may stand in any sentence.
    if _PLAIN_PROSE.fullmatch(part):
        return len(part) >= MIN_PROSE_PART_CHARACTERS
    return len(part) >= MIN_PART_CHARACTERS
