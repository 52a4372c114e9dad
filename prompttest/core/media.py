"""Images and PDFs. A message names a file by its hash, and a store holds the content once."""

import base64
import hashlib
import re
import sys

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


class MediaStore:
    """The content of files, by hash. It is kept as base64, the form in which every API takes it."""

    def __init__(self) -> None:
        self._encoded: dict[str, str] = {}

    def add(self, content: bytes, name: str) -> Media:
        """Keeps the content, unless it is here already, and returns what stands for it in a message."""
        sha256 = hashlib.sha256(content).hexdigest()
        if sha256 not in self._encoded:
            # Interned, so that the stores of both versions hold one copy between them.
            self._encoded[sha256] = sys.intern(base64.b64encode(content).decode())
        return {"sha256": sha256, "mime_type": _mime_type(content), "name": name, "size_bytes": len(content)}

    def as_base64(self, media: Media) -> str:
        return self._encoded[media["sha256"]]

    def as_bytes(self, media: Media) -> bytes:
        return base64.b64decode(self.as_base64(media))

    def as_data_url(self, media: Media) -> str:
        return f"data:{media['mime_type']};base64,{self.as_base64(media)}"


def _mime_type(content: bytes) -> str:
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return mime_type
    return UNKNOWN
