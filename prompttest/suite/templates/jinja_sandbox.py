"""A Jinja environment in which no operation can make a value past the limits.

Jinja's own sandbox keeps templates from Python's objects, but not from `"x" * 10**10`.
"""

import json
import re
from collections.abc import Callable, Iterator, MappingView, Sized
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import MAX_RANGE, ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from prompttest.errors import input_error
from prompttest.suite.templates.budget import ENTRY, current, made
from prompttest.suite.templates.values import meaning

NUMBER_BITS = 4_096
# `random` would change the request from run to run. The others take quadratic time on some text.
_REMOVED_FILTERS = ("random", "urlize", "striptags", "pprint", "xmlattr")
_TEXT_FILTERS = ("string", "upper", "lower", "capitalize", "title", "trim", "replace", "indent", "center")
_METHODS = {
    *("capitalize", "casefold", "center", "count", "endswith", "find", "index", "isalnum", "isalpha"),
    *("isdigit", "islower", "isnumeric", "isspace", "isupper", "join", "ljust", "lower", "lstrip"),
    *("partition", "removeprefix", "removesuffix", "replace", "rjust", "rstrip", "split", "splitlines"),
    *("startswith", "strip", "title", "upper", "zfill", "get", "items", "keys", "values"),
}


def _weigh(value: Any) -> int:
    return current().weigh(value)


def _count(value: Any) -> int:
    return len(value) if isinstance(value, Sized) else 0


def _number(value: Any) -> int:
    return abs(value) if isinstance(value, int) else _weigh(value)


def _percent(template: Any, *values: Any, **named: Any) -> int:
    text = str(template)
    if (fields := text.count("%")) > 1_000 or re.search(r"%(\([^%]*\))?[-#0 +\d.]*\*", text):
        raise ValueError("% takes at most 1,000 fields, and no * for a width")
    widths = re.findall(r"[%)][-#0 +]*(\d*)\.?(\d*)", text)
    return len(text) + fields * _weigh([values, named]) + sum(int(w or 0) for pair in widths for w in pair)


def _replace(text: Any, old: Any = "", new: Any = "", *_: Any, **__: Any) -> int:
    return _weigh(text) + str(text).count(str(old)) * len(str(new))


def _padded(text: Any, width: Any = 0, *_: Any, **__: Any) -> int:
    return _number(width)


def _stripped(text: Any, chars: Any = None) -> int:
    return _weigh(text) * _weigh(chars) // 100


def _wrapped(text: Any, width: Any = 79, break_long_words: Any = True, wrapstring: Any = "", **_: Any) -> int:
    # Breaking one endless word copies its rest for each line.
    return _weigh(text) * (30 + (_weigh(wrapstring) + _weigh(text) // 100) // max(_number(width), 1))


def _pieces(value: Any, *_: Any, **__: Any) -> int:
    """Each piece of a text is an object of its own."""
    return _count(value) * ENTRY * (4 if isinstance(value, str) else 1)


def _indented_json(value: Any, indent: Any = None) -> int:
    return _weigh(value) * _number(indent) // 4


# What a filter or method may cost, from its arguments. The others give at most a few times their input.
_COSTS: dict[str, Callable[..., int]] = {
    "replace": _replace,
    "format": _percent,
    "wordwrap": _wrapped,
    "indent": lambda s, width=4, *_, **__: (str(s).count("\n") + 1) * _number(width) + _weigh(s) * ENTRY,
    "join": lambda value, d="", *_, **__: _count(value) * _weigh(d) + _pieces(value),
    "batch": lambda value, linecount, *_, **__: _number(linecount) * ENTRY + _pieces(value),
    "slice": lambda value, slices, *_, **__: _number(slices) * ENTRY**2 + _pieces(value),
    "groupby": lambda value, *more, **named: _pieces(value) + _count(value) * _weigh([more, named]) // 10,
    "round": lambda value, precision=0, *_, **__: _number(precision) * 1_000,
    "sum": lambda value, attribute=None, start=0: _pieces(value) * (1 if start == 0 else _count(value)),
    **dict.fromkeys(("tojson", "dump"), _indented_json),
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padded),
    **dict.fromkeys(("trim", "strip", "lstrip", "rstrip"), _stripped),
    **dict.fromkeys(("list", "sort", "unique", "map", "select", "reject", "min", "max"), _pieces),
    **dict.fromkeys(("selectattr", "rejectattr", "load"), _pieces),
    **dict.fromkeys(
        ("split", "splitlines", "title", "wordcount", "urlencode"),
        lambda text, *_, **__: _weigh(text) * ENTRY,
    ),
}


def printed(value: Any) -> str:
    if isinstance(value, str | Undefined):
        return str(value)
    if callable(value):
        raise TypeError("it prints a function; for a key such as items, write value['items']")
    return json.dumps(_settled(value), ensure_ascii=False, default=_not_data)


def _not_data(value: Any) -> str:
    if isinstance(value, Undefined):
        # Raises the error that names the variable.
        return str(value)
    raise TypeError("it prints something that is not data")


def _settled(value: Any) -> Any:
    """A lazy result becomes a list, so that it can be weighed."""
    is_lazy = isinstance(value, Iterator | MappingView | range) and not isinstance(value, LoopContext)
    return list(value) if is_lazy else value


def _guarded(name: str, function: Any) -> Any:
    # Jinja hands some filters its environment or context first.
    first = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def guarded(*arguments: Any, **named: Any) -> Any:
        value, rest = arguments[first], arguments[first + 1 :]
        if name in _TEXT_FILTERS:
            value = printed(value)
        if name in _COSTS:
            current().spend(_COSTS[name](value, *rest, **named))
        if name == "join" and len(rest) < 2 and "attribute" not in named:
            value = [printed(item) for item in value]
        if name in ("round", "abs"):
            value = meaning(value)
        return made(_settled(function(*arguments[:first], value, *rest, **named)))

    return guarded


def _counted(test: Any) -> Any:
    @wraps(test)
    def counted(*arguments: Any, **named: Any) -> Any:
        current().step()
        if test.__name__ in ("test_odd", "test_even", "test_divisibleby") and isinstance(arguments[0], str):
            raise TypeError("text is neither odd nor even")
        return test(*arguments, **named)

    return counted


def _loop_over(value: Any) -> Any:
    if _count(value) > MAX_RANGE:
        raise input_error(f"the template loops over more than {MAX_RANGE:,} items", "shorten its loops")
    return value


def _dump(value: Any, indent: int | None = None) -> str:
    """Nunjucks' filter, which prompts written for promptfoo use."""
    separators = None if indent else (",", ":")
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators, default=_not_data)


class _Absent(StrictUndefined):
    """False in a condition, and an error anywhere else."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


class _Namespace(Namespace):
    def __repr__(self) -> str:
        # Its contents are not weighed, so they must not be printed.
        return "<namespace>"


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def __init__(self) -> None:
        super().__init__(undefined=_Absent, optimized=False, cache_size=-1, auto_reload=False)
        self.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": _not_data}
        del self.globals["lipsum"]
        self.globals["namespace"] = _Namespace
        offered: dict[str, Any] = {**self.filters, "dump": _dump, "load": lambda text: json.loads(text)}
        self.filters = {
            name: _guarded(name, f) for name, f in offered.items() if name not in _REMOVED_FILTERS
        }
        self.tests = {name: _counted(test) for name, test in self.tests.items()}
        # No template can spell these names. Taking the context keeps Jinja from running them as it compiles.
        self.filters["<made>"] = pass_context(lambda _, value: made(value))
        self.filters["<print>"] = pass_context(lambda _, value: made(printed(value)))
        self.filters["<concat>"] = pass_context(lambda _, values: "".join(map(printed, values)))
        self.filters["<loop>"] = pass_context(lambda _, value: _loop_over(value))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, str | int | float | list | tuple | dict) and callable(value):
            return attr in _METHODS
        return super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> None:
        """`str.format` is not among the allowed methods, as its widths have no bound."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        current().step()
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(function, LoopContext):
            _loop_over(arguments[0])
        elif isinstance(owner, str) and name in _COSTS:
            given = {key: value for key, value in named.items() if not key.startswith("_")}
            ordered = (*arguments, owner) if name == "join" else (owner, *arguments)
            current().spend(_COSTS[name](*ordered, **given))
        return made(_settled(super().call(context, function, *arguments, **named)))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if all(isinstance(meaning(side), int | float) for side in (left, right)):
            left, right = meaning(left), meaning(right)
            if isinstance(left, int) and isinstance(right, int):
                bits = (
                    left.bit_length() * right if operator == "**" else (abs(left) | abs(right)).bit_length()
                )
                if bits > NUMBER_BITS:
                    raise OverflowError("a number is too large")
        elif operator == "*":
            repeated, times = (right, left) if isinstance(left, int) else (left, right)
            current().spend(_weigh(repeated) * _number(times))
        elif operator == "%" and isinstance(left, str):
            current().spend(_percent(left, right))
        return made(super().call_binop(context, operator, left, right))
