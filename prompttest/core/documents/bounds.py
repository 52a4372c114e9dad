"""The errors for a file that is past a limit, which every reader shares."""

from prompttest.core import limits
from prompttest.core.errors import InputError, input_error
from prompttest.core.nodes import Items, Node, Text, error_at


def too_deep(path: str, line: int) -> InputError:
    return input_error(f"values are nested over {limits.NESTING} deep", "flatten them", path, line)


def too_many_values(path: str, line: int) -> InputError:
    return input_error(f"the file has over {limits.EXPANDED_VALUES:,} values", "split it", path, line)


def duplicate_key(key: Text) -> InputError:
    return error_at(key, f'duplicate key "{key}"', "remove one, or the first would be lost")


def append(items: Items, node: Node) -> None:
    """Adds to a list, unless that takes it past the limit on entries."""
    if len(items) >= limits.CASES:
        raise error_at(items, f"the list has over {limits.CASES:,} entries", "split it over several suites")
    items.append(node)
