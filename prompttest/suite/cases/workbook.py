"""Reads the sheets of an .xlsx workbook as text, with numbers, dates and booleans as the sheet shows them."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import repeat
from typing import Any

from prompttest.core import limits
from prompttest.core.documents.bounds import too_many_values
from prompttest.core.errors import InputError, input_error
from prompttest.suite.cases.merged_cells import Merge, Sheet
from prompttest.suite.tables import Line

# A workbook is a zip archive of XML, which takes about three times the bytes of the same cells in a CSV.
MAX_UNPACKED_BYTES = 3 * limits.FILE_BYTES
# Empty cells count here too.
MAX_CELLS = 4 * limits.EXPANDED_VALUES
# A sheet stores a carriage return, for one, as _x000D_.
_CARRIAGE_RETURN = re.compile(r"(_x000D_|\r)\n?")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")

# Quoted or escaped text, a currency sign, a colour or condition, padding, or any other one character.
_PIECE = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
# General, text, scientific notation, fractions, and units of a thousand.
_PLAIN_NUMBER = re.compile(r"general|@|e[+-]|/|,(?![#0?])|^\.", re.IGNORECASE)
_DIGITS = re.compile(r"(?P<whole>[#0?,]*)(?:\.(?P<decimals>[#0?]+))?")
_DATE_PIECE = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|am/pm|y+|m+|d+|h+|s+', re.IGNORECASE)
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%m"}
_DATE_CODES |= {"dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%d"}
_DATE_CODES |= {"hh": "%H", "h": "%H", "ss": "%S", "s": "%S", "am/pm": "%p"}
# A sheet shows these in the order of the computer that opens it, so the file does not say which.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)


def read_workbook(content: bytes, path: str, wanted: str | None) -> dict[str, Sheet]:
    """Gives the `wanted` sheet, or else all the visible ones, by name."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of features that it would lose on saving.
            warnings.simplefilter("ignore")
            return _Workbook(content, path).read(wanted)
    except InputError:
        raise
    except Exception:
        # A damaged archive fails with whatever its zip, XML or spreadsheet layer raises.
        remedy = "save it again as .xlsx, without a password"
        raise input_error("the file cannot be read as a workbook", remedy, path, 1) from None


class _Workbook:
    def __init__(self, content: bytes, path: str) -> None:
        from openpyxl import load_workbook

        self._path = path
        self._cells = self._characters = 0
        archive = self._archive = zipfile.ZipFile(io.BytesIO(content))
        # zipfile reads no further than the sizes that the archive declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            message = f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 1_000_000} MB"
            raise input_error(message, "keep only the sheets that hold cases, or split it", path, 1)
        self._values = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        self._formulas = None
        if any(b"</f>" in archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
            self._formulas = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)

    def read(self, wanted: str | None) -> dict[str, Sheet]:
        sheets = self._values.worksheets
        names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        if wanted is not None:
            if wanted not in [sheet.title for sheet in sheets]:
                raise input_error(f'{self._path} has no sheet "{wanted}"', f"use one of: {', '.join(names)}")
            names = [wanted]
        return {name: Sheet(list(self._lines(name)), list(self._merges(name)), self._path) for name in names}

    def _merges(self, name: str) -> Iterator[Merge]:
        from openpyxl.utils.cell import range_boundaries

        # openpyxl gives them only in the mode that makes an object for each cell of a range.
        sheet: Any = self._values[name]
        for written in _MERGED_RANGE.findall(self._archive.read(sheet._worksheet_path)):
            bounds: Any = range_boundaries(written.decode())
            left, top, right, bottom = bounds
            yield Merge(top, bottom, range(left - 1, right))

    def _lines(self, name: str) -> Iterator[Line]:
        formula_rows = _rows(self._formulas[name]) if self._formulas else repeat(())
        for line, (cells, formulas) in enumerate(
            zip(_rows(self._values[name]), formula_rows, strict=False), 1
        ):
            for cell, formula in zip(cells, formulas, strict=False):
                # A formula that gave empty text has the type "str".
                if formula.data_type == "f" and cell.value is None and cell.data_type != "str":
                    message = f'the formula in {formula.coordinate} of sheet "{name}" has no saved result'
                    remedy = "open the workbook in a spreadsheet program, and save it again"
                    raise input_error(message, remedy, self._path, line)
            texts = [_text(cell) for cell in cells]
            self._cells += len(texts) + 1
            self._characters += sum(map(len, texts))
            if self._cells > MAX_CELLS or self._characters > 2 * limits.FILE_BYTES:
                raise too_many_values(self._path, line)
            if any(text.strip() for text in texts):
                yield line, texts


def _rows(sheet: Any) -> Any:
    # Some programs declare a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return _CARRIAGE_RETURN.sub("\n", cell.value)
    return shown(cell.value, cell.number_format)


def shown(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        duration = f"{minutes // 60}:{minutes % 60:02}"
        return f"{duration}:{seconds:02}" if "s" in number_format.lower() else duration
    if isinstance(value, date | time):
        return _date(value, _LOCAL_DATES.get(number_format, number_format).split(";")[0])
    return str(value)


def _number(value: float, number_format: str) -> str:
    # A sheet keeps 15 digits, which is why it shows 0.1 + 0.2 as 0.3.
    number = Decimal(value) if isinstance(value, int) else Decimal(f"{value:.15g}")
    sign, section = _section(number, number_format.split(";"))
    pieces = _PIECE.findall(section)
    texts = ["".join(piece) for piece in pieces]
    codes = [piece[-1] for piece in pieces]
    if not number.is_finite() or not pieces or _PLAIN_NUMBER.search("".join(codes)):
        return f"{number:f}"
    places = [index for index, code in enumerate(codes) if code in ("#", "0", "?")]
    if not places:
        return "".join(texts).strip()
    start, end = places[0], places[-1] + 1
    size = abs(number) * 100 if "%" in codes else abs(number)
    digits = _digits(size, "".join(texts[start:end]))
    return "".join([sign, *texts[:start], digits, *texts[end:]]).strip()


def _section(number: Decimal, sections: list[str]) -> tuple[str, str]:
    """Picks among the sections for positive numbers, negative ones and zero. Gives the sign to add too."""
    if number < 0:
        return ("", sections[1]) if len(sections) > 1 else ("-", sections[0])
    if number == 0 and len(sections) > 2:
        return "", sections[2]
    return "", sections[0]


def _digits(number: Decimal, pattern: str) -> str:
    """Fills a pattern such as `#,##0.00`, `00000` or `000-0000`."""
    match = _DIGITS.fullmatch(pattern)
    if not match:
        digits = list(f"{number:.0f}".zfill(pattern.count("0")))
        filled = ""
        for sign in reversed(pattern):
            if sign not in "#0?":
                filled = sign + filled
            elif digits:
                filled = digits.pop() + filled
        return "".join(digits) + filled
    decimals = match["decimals"] or ""
    rounded = number.quantize(Decimal(1).scaleb(-len(decimals)), context=_ROUNDING)
    grouping = "," if "," in match["whole"] else ""
    whole, _, fraction = f"{rounded:{grouping}f}".partition(".")
    whole = whole.lstrip("0").zfill(match["whole"].count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    return f"{whole}.{fraction}" if fraction else whole


def _date(value: date | time, pattern: str) -> str:
    moment = datetime.combine(date(1900, 1, 1), value) if isinstance(value, time) else value
    lowered = pattern.lower()

    def fill(match: re.Match[str]) -> str:
        code = match[0].lower()
        if code.startswith("["):
            return ""
        if code.startswith(('"', "\\")):
            return match[0].strip('"\\')
        directive = _DATE_CODES.get(code, "%Y" if code.startswith("y") else "%b")
        # After hours or before seconds, `m` means minutes.
        is_in_time = re.search(r"h\W*$", lowered[: match.start()]) or re.match(
            r"\W*s", lowered[match.end() :]
        )
        if directive == "%m" and is_in_time:
            directive = "%M"
        if directive == "%H" and "am/pm" in lowered:
            directive = "%I"
        text = moment.strftime(directive)
        return str(int(text)) if len(code) == 1 else text

    return _DATE_PIECE.sub(fill, pattern)
