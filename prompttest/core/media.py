"""Images and PDFs. A message names a file by its hash, and a store holds the content once."""

import base64
import hashlib
import re
import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

from typing_extensions import TypedDict

PNG, JPEG, GIF, WEBP, PDF = "image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"
UNKNOWN = "application/octet-stream"
# The content decides, because providers refuse a JPEG that is sent as a PNG, whatever its name.
_SIGNATURES = {
    PNG: rb"\x89PNG\r\n\x1a\n",
    JPEG: rb"\xff\xd8\xff",
    GIF: rb"GIF8[79]a",
    WEBP: rb"RIFF.{4}WEBP",
    PDF: rb".{0,1024}%PDF-\d",
}


class Media(TypedDict):
    """A file in a message. It is plain JSON, so it can go into an id or a result."""

    sha256: str
    mime_type: str
    name: str
    size_bytes: int


class Encoded(str):
    """A file as base64 or as a data URL. JSON needs no escapes for either."""


# By hash and prefix, for as long as anything uses it. So both versions and all calls share one copy.
_IN_USE: WeakValueDictionary[tuple[str, str], Encoded] = WeakValueDictionary()
_IN_USE_LOCK = threading.Lock()


def _shared(sha256: str, prefix: str, encode: Callable[[], str]) -> Encoded:
    with _IN_USE_LOCK:
        encoded = _IN_USE.get((sha256, prefix))
        if encoded is None:
            encoded = _IN_USE[sha256, prefix] = Encoded(prefix + encode())
        return encoded


class MediaStore:
    """The content of files, by hash. It is kept as base64, the form in which every API takes it."""

    def __init__(self) -> None:
        self._encoded: dict[str, str] = {}

    def add(self, content: bytes, name: str) -> Media:
        """Keeps the content, unless it is here already, and returns what stands for it in a message."""
        sha256 = hashlib.sha256(content).hexdigest()
        self._encoded[sha256] = _shared(sha256, "", lambda: base64.b64encode(content).decode())
        return {"sha256": sha256, "mime_type": _mime_type(content), "name": name, "size_bytes": len(content)}

    def as_base64(self, media: Media) -> str:
        return self._encoded[media["sha256"]]

    def as_bytes(self, media: Media) -> bytes:
        return base64.b64decode(self.as_base64(media))

    def as_data_url(self, media: Media) -> str:
        return _shared(media["sha256"], f"data:{media['mime_type']};base64,", lambda: self.as_base64(media))


def _mime_type(content: bytes) -> str:
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return mime_type
    return UNKNOWN
