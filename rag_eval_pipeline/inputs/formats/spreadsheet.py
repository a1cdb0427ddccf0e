"""Excel workbooks: the values that Excel last showed, with no formula or macro run."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, RagEvalError, some_of, suggest
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.downloads import check_members
from rag_eval_pipeline.inputs.formats.header import (
    SEARCHED_ROWS,
    HeaderScore,
    find_header,
    named_rows,
)
from rag_eval_pipeline.inputs.formats.rows import Row, is_blank, scalar_text
from rag_eval_pipeline.inputs.names import SHEET
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import read_bytes

_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<f[^>]*(?:/>|>[^<]*</f>)\s*'
    rb"(?:<v\s*/>|<v></v>)?\s*</c>"
)


def spreadsheet_rows(
    path: Path, sheet: str | None, score: HeaderScore, problems: Problems
) -> Iterator[Row]:
    from openpyxl.reader.excel import ExcelReader

    content = BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive, warnings.catch_warnings():
            # openpyxl warns of every style and extension that it does not keep.
            warnings.simplefilter("ignore", UserWarning)
            check_members(path, archive)
            reader = ExcelReader(content, read_only=True, data_only=True)
            reader.read()
            files = {found.name: link.target for found, link in reader.parser.find_sheets()}
            tables = {}
            for chosen in _choose(reader.wb.worksheets, sheet, score, path):
                # Streaming shows neither merged cells nor formulas that were never calculated.
                markup, where = archive.read(files[chosen.title]), f"{path}, sheet '{chosen.title}'"
                tables[chosen.title] = list(_cells(chosen, markup, where, problems))
    except RagEvalError:
        raise
    except Exception as error:  # a damaged workbook fails in openpyxl in any number of ways
        raise InputError(
            f"{path} cannot be read as a workbook: {error}.",
            "Save it again as .xlsx, without a password.",
        ) from None
    for title, cells in tables.items():
        for row in named_rows(cells, score, problems):
            yield row._replace(values=row.values | {SHEET: [title]}) if len(tables) > 1 else row


def _choose(sheets: list[Any], name: str | None, score: HeaderScore, path: Path) -> list[Any]:
    """The sheet that is named, or those that hold the table between them."""
    by_title = {sheet.title: sheet for sheet in sheets}
    for sheet in sheets:
        sheet.reset_dimensions()  # many programs declare a wrong size
    if name is not None:
        if name not in by_title:
            raise InputError(f"{path} has no sheet '{name}'.", suggest(name, by_title))
        return [by_title[name]]
    starts = {
        sheet.title: list(islice(sheet.values, SEARCHED_ROWS * 3))
        for sheet in sheets
        if sheet.sheet_state == "visible"
    }
    filled = [title for title, rows in starts.items() if any(map(any, rows))]
    headers = {}
    for title in filled:
        header = starts[title][find_header(starts[title], score)[0]]
        headers[title] = {name_key(str(cell)): str(cell) for cell in header if not is_blank(cell)}
    scores = {title: score([*header.values()]) for title, header in headers.items()}
    # A sheet of notes may name one column, where the table itself names several.
    enough = min(max(scores.values(), default=0), 2)
    likely = [title for title in filled if scores[title] >= enough]
    plainest = min(likely, key=scores.__getitem__, default="")
    known = headers.get(plainest, {})
    shared = [known[key] for key in known if all(key in headers[title] for title in likely)]
    if len(shared) < len(known) and score(shared) < max(scores[plainest], 1):
        raise InputError(
            f"{path} has several sheets that could be meant: {some_of(likely, 10)}.",
            "Choose one with `sheet` (--sheet).",
        )
    return [by_title[title] for title in likely] or sheets[:1]


def _cells(
    sheet: Any, markup: bytes, where: str, problems: Problems
) -> Iterator[tuple[str, list[Any]]]:
    from openpyxl.utils import column_index_from_string

    for address in _UNCALCULATED.findall(markup) if b"<f" in markup else ():
        problems.add(
            f"{where}, cell {address.decode()}",
            "its formula was never calculated; open the workbook in a spreadsheet and save it",
        )
    merged_down: dict[int, list[tuple[int, int]]] = {}
    for letters, top, bottom in _MERGED.findall(markup):
        column = column_index_from_string(letters.decode()) - 1
        merged_down.setdefault(int(top), []).append((column, int(bottom)))
    carried: dict[int, tuple[Any, int]] = {}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [_shown(cell) for cell in cells]
        for cell in cells:
            if cell.data_type == "e" and cell.value != "#N/A":
                problems.add(f"{where}, cell {cell.coordinate}", f"holds the error {cell.value}")
        if not all(map(is_blank, row)):
            for column, (value, bottom) in carried.items():
                if number <= bottom:
                    row += [None] * (column + 1 - len(row))
                    row[column] = value
        for column, bottom in merged_down.get(number, ()):
            carried[column] = (row[column] if column < len(row) else None, bottom)
        yield f"{where}, row {number}", row


def _shown(cell: Any) -> Any:
    """The cell as its author sees it, where a format makes that differ from the value."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    style = cell.number_format or ""
    if re.fullmatch("00+", style) and value == int(value):
        return str(int(value)).zfill(len(style))
    if style.endswith("%"):
        return f"{scalar_text(round(value * 100.0, 10))}%"
    # Excel keeps fifteen digits. As a float, a longer whole number is refused as an id.
    return float(value) if abs(value) >= 2**53 else value
