"""Reads the sheets of an .xlsx workbook as lines of text."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from prompttest.core import limits
from prompttest.core.documents.bounds import too_many_values
from prompttest.core.errors import InputError, input_error
from prompttest.suite.cases.number_formats import shown
from prompttest.suite.tables import Line

# A workbook is a zip archive of XML, which takes about three times the bytes of the same cells in a CSV.
MAX_UNPACKED_BYTES = 3 * limits.FILE_BYTES
# Empty cells count here too.
MAX_CELLS = 4 * limits.EXPANDED_VALUES
# A sheet stores a carriage return, for one, as _x000D_.
_CARRIAGE_RETURN = re.compile(r"(_x000D_|\r)\n?")


def read_workbook(content: bytes, path: str, wanted: str | None) -> dict[str, list[Line]]:
    """Gives the rows that are not empty, by sheet: of the `wanted` sheet, or else of all the visible ones."""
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
        archive = zipfile.ZipFile(io.BytesIO(content))
        # zipfile reads no further than the sizes that the archive declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            message = f"the workbook unpacks to over {MAX_UNPACKED_BYTES // 1_000_000} MB"
            raise input_error(message, "keep only the sheets that hold cases, or split it", path, 1)
        self._values = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        self._formulas = None
        if any(b"</f>" in archive.read(name) for name in archive.namelist() if name.endswith(".xml")):
            self._formulas = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)

    def read(self, wanted: str | None) -> dict[str, list[Line]]:
        sheets = self._values.worksheets
        names = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        if wanted is not None:
            if wanted not in [sheet.title for sheet in sheets]:
                raise input_error(f'{self._path} has no sheet "{wanted}"', f"use one of: {', '.join(names)}")
            names = [wanted]
        return {name: list(self._lines(name)) for name in names}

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
