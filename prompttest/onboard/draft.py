"""The former name of new_suite.py."""

from prompttest.onboard.new_suite import (
    NAMELESS,
    Draft,
    DraftCase,
    Notes,
    Untranslatable,
    Written,
    name_for,
    slug,
    unused,
)

__all__ = [
    "NAMELESS",
    "Draft",
    "DraftCase",
    "Notes",
    "Untranslatable",
    "Written",
    "name_for",
    "slug",
    "unused",
]
