"""Tables, read into rows under their header: CSV and its relatives, workbooks and Parquet."""

import csv
import posixpath
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import InputError, RagEvalError, some_of, suggest
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.downloads import check_members
from rag_eval_pipeline.inputs.formats.json_files import json_line_rows, read_json
from rag_eval_pipeline.inputs.formats.rows import RawRow, is_blank, scalar_text
from rag_eval_pipeline.inputs.formats.yaml_files import read_yaml
from rag_eval_pipeline.inputs.names import SHEET
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.inputs.text import (
    COMPRESSED,
    extension,
    opened,
    read_bytes,
    read_lines,
    tidy,
)

# How much a row of names looks like the header that the caller expects; 0 for not at all.
HeaderScore = Callable[[Sequence[str]], int]
SEARCHED_ROWS = 30
_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
# What a spreadsheet is given so that it keeps 007 as text.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<f[^>]*(?:/>|>[^<]*</f>)\s*'
    rb"(?:<v\s*/>|<v></v>)?\s*</c>"
)


def _find_header(rows: Sequence[Sequence[Any]], score: HeaderScore) -> tuple[int, int]:
    """The index of the likeliest header, and its score. With no score, the first widest row."""
    best, best_merit, widest = 0, (0, 0), 0
    for index, row in enumerate(map(_texts, rows)):
        known = score(row)
        # One known word in a row no wider than those above is a value that happens to be a name.
        if known == 1 and len(row) <= widest:
            known = 0
        if (known, len(row)) > best_merit and (known > best_merit[0] or best_merit[0] < 2):
            best, best_merit = index, (known, len(row))
        widest = max(widest, len(row))
    return best, best_merit[0]


def _texts(row: Sequence[Any]) -> list[str]:
    return [tidy(scalar_text(cell)) for cell in row if not is_blank(cell)]


def _is_header(texts: list[str], score: HeaderScore) -> bool:
    """A document may well have the id `text` and the title `Text`, but has a sentence too."""
    return score(texts) > 1 and all(len(text.split()) < 6 for text in texts)


def _named_rows(
    cells: Iterable[tuple[str, Sequence[Any]]],
    score: HeaderScore,
    problems: Problems,
    *,
    separated: bool = False,
) -> Iterator[RawRow]:
    """Rows under their header. `cells` holds each row of the table with its place.

    Where cells are `separated` by a character, one cell too many may mean that all have shifted.
    """
    filled = ((place, row) for place, row in cells if not all(map(is_blank, row)))
    start = list(islice(filled, SEARCHED_ROWS))
    if not start:
        return
    index, _ = _find_header([row for _, row in start], score)
    header_place, header = start[index]
    if index:
        problems.note("this is the header, and what is above it is not read.", header_place)
    names = [tidy(scalar_text(cell)) for cell in header]
    repeated = {name: count for name, count in Counter(names).items() if name and count > 1}
    width = max(number for number, name in enumerate(names, 1) if name or number == 1)
    unnamed = {number: f"column {number + 1}" for number in range(width) if not names[number]}
    names = [unnamed.get(number, name) for number, name in enumerate(names[:width])]
    lengths = [len(row) for _, row in start[index + 1 :]]
    usual = max(len(header), min(lengths) if len(lengths) > 1 else 0)
    folded = {name.casefold() for name in names}
    for place, row in chain(start[index + 1 :], filled):
        if row == header:
            continue
        # Joined files repeat their header, and not always with the same columns.
        if str(row[0]).strip().casefold() in folded and _is_header(_texts(row), score):
            if [*map(name_key, _texts(row))] != [*map(name_key, _texts(header))]:
                problems.add(place, "this is a second header with other columns; split the file")
            continue
        if len(row) == 1 < width and str(row[0]).startswith(("# ", "```")):
            problems.note("taken for a comment, and not read.", place)
            continue
        if len(row) > width and (extra := [cell for cell in row[width:] if not is_blank(cell)]):
            problems.add(
                place,
                f"{excerpt(extra[0])} is beyond the last of the {width} columns; "
                "name its column, or put quotes round a cell that holds the separator",
            )
            continue
        if separated and len(row) > usual:
            problems.add(
                place,
                f"there are {len(row)} cells for {width} columns; remove the last separator, "
                "or put quotes round a cell that holds one",
            )
            continue
        values = dict(zip(names, row, strict=False))
        # pandas writes an index beside the column that it was made from, and that is harmless.
        for name, cell in zip(names, row, strict=False) if repeated else ():
            if name in repeated and cell != values[name]:
                count = repeated.pop(name)
                problems.add(header_place, f"the column '{name}' appears {count} times; rename one")
        for name in unnamed.values():
            if is_blank(values.get(name)):
                values.pop(name, None)
        yield RawRow(place, values, True)


def _delimited_rows(path: Path, score: HeaderScore, problems: Problems) -> Iterator[RawRow]:
    """CSV and its relatives. Every cell is text, exactly as typed."""
    lines = (line for _, line in read_lines(path, problems))
    start = list(islice(lines, SEARCHED_ROWS * 3))
    if start and (hint := _EXCEL_HINT.fullmatch(start[0])):
        separator, start[0] = hint[1], ""
    else:
        separator = _separator(start, score, "\t" if extension(path) == ".tsv" else ",")
    cells = _delimited_cells(chain(start, lines), separator, path, problems)
    return _named_rows(cells, score, problems, separated=separator != "\t")


def _separator(lines: list[str], score: HeaderScore, usual: str) -> str:
    """The separator under which a header shows best; failing that, the one that is used."""

    def merit(separator: str) -> tuple[int, int, bool]:
        rows = [[cell.strip().strip('"') for cell in line.split(separator)] for line in lines]
        index, known = _find_header(rows, score)
        header = rows[index if known else 0] if rows else []
        return known, len(header), separator == usual

    return max(_SEPARATORS, key=merit)


def _delimited_cells(
    lines: Iterable[str], separator: str, path: Path, problems: Problems
) -> Iterator[tuple[str, list[str]]]:
    quoted = r'"(?:[^"]++|"")*+"'
    space = "[ \xa0]*+" if separator == "\t" else "[ \t\xa0]*+"
    between = re.escape(separator)
    cell = rf'(?:{space}{quoted}{space}|(?!{space}")[^{between}\n]*+)'
    well_formed = re.compile(rf"{cell}(?:{between}{cell})*+\n?")
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line.removesuffix("\x1a") + "\n")
            yield taken[-1]

    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    # Strict mode would refuse a space after a closing quote, so quoting is checked apart.
    reader = csv.reader(recorded(), delimiter=separator, skipinitialspace=True)
    number, where = 1, str(path)
    try:
        for row in reader:
            written = "".join(taken)
            place = f"{where}, line {number}"
            if '"' not in written:
                yield place, row
            elif well_formed.fullmatch(written):
                yield place, [_unwrap(text) for text in row] if '="' in written else row
            elif separator == "\t":
                # Tab-separated files are often written with no quoting at all.
                for offset, line in enumerate(taken):
                    yield f"{path}, line {number + offset}", line[:-1].split("\t")
            else:
                problems.add(
                    place,
                    "a quote is not closed, or text follows it; "
                    'a quote inside a quoted cell is written twice ("")',
                )
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        problems.add(f"{path}, line {number}", f"not valid CSV: {error}")


def _unwrap(text: str) -> str:
    formula = _TEXT_FORMULA.fullmatch(text)
    return formula[1] if formula else text


def _spreadsheet_rows(
    path: Path, sheet: str | None, score: HeaderScore, problems: Problems
) -> Iterator[RawRow]:
    """The values that Excel last showed. No formula or macro is run."""
    from openpyxl import load_workbook

    content = BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive, warnings.catch_warnings():
            # openpyxl warns of every style and extension that it does not keep.
            warnings.simplefilter("ignore", UserWarning)
            check_members(path, archive)
            sheets = load_workbook(content, read_only=True, data_only=True).worksheets
            files = _sheet_files(archive)
            tables = {}
            for chosen in _chosen_sheets(sheets, sheet, score, path):
                # Streaming shows neither merged cells nor formulas that were never calculated.
                markup, where = archive.read(files[chosen.title]), f"{path}, sheet '{chosen.title}'"
                tables[chosen.title] = list(_sheet_cells(chosen, markup, where, problems))
    except RagEvalError:
        raise
    except Exception as error:  # a damaged workbook fails in openpyxl in any number of ways
        raise InputError(
            f"{path} cannot be read as a workbook: {error}.",
            "Save it again as .xlsx, without a password.",
        ) from None
    for title, cells in tables.items():
        for row in _named_rows(cells, score, problems):
            yield row._replace(values=row.values | {SHEET: [title]}) if len(tables) > 1 else row


def _sheet_files(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's title, and its file within the workbook. openpyxl keeps that to itself."""
    from xml.etree.ElementTree import fromstring

    def links(folder: str, name: str) -> list[tuple[dict[str, str], str]]:
        listed = fromstring(archive.read(posixpath.join(folder, "_rels", f"{name}.rels")))
        paths = (posixpath.join("/", folder, link.attrib["Target"]) for link in listed)
        return [
            (link.attrib, posixpath.normpath(path).lstrip("/"))
            for link, path in zip(listed, paths, strict=True)
        ]

    book = next(path for link, path in links("", "") if link["Type"].endswith("/officeDocument"))
    files = {link["Id"]: path for link, path in links(*posixpath.split(book))}
    return {
        sheet.attrib["name"]: files.get(value, "")
        for sheet in fromstring(archive.read(book)).iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id")
    }


def _chosen_sheets(
    sheets: list[Any], name: str | None, score: HeaderScore, path: Path
) -> list[Any]:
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
        header = starts[title][_find_header(starts[title], score)[0]]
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


def _sheet_cells(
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


def _parquet_rows(path: Path) -> Iterator[RawRow]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    # Parquet is read from its end, which a compressed stream cannot do well.
    unpacked = BytesIO(read_bytes(path)) if path.suffix.lower() in COMPRESSED else None
    try:
        with opened(path) as stream, ParquetFile(unpacked or stream) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            expanded = sum(group.total_byte_size for group in groups)
            limits.check_expansion(path, path.stat().st_size, expanded)
            names = [name for name in file.schema_arrow.names if name != "__index_level_0__"]
            number = 0
            for batch in file.iter_batches(1024, columns=names):
                for values in batch.to_pylist(maps_as_pydicts="strict"):
                    number += 1
                    yield RawRow(f"{path}, row {number}", values)
    except (pyarrow.ArrowException, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}", "Export it again.") from None


@dataclass(frozen=True)
class TableSettings:
    """What the reader of a table needs besides the path."""

    score: HeaderScore
    problems: Problems
    sheet: str | None = None


# Formats that hold rows.
TABLES: dict[str, Callable[[Path, TableSettings], Iterator[RawRow]]] = {
    "jsonl": lambda path, how: json_line_rows(path, how.problems),
    "csv": lambda path, how: _delimited_rows(path, how.score, how.problems),
    "xlsx": lambda path, how: _spreadsheet_rows(path, how.sheet, how.score, how.problems),
    "parquet": lambda path, _: _parquet_rows(path),
}
TABLES |= {"ndjson": TABLES["jsonl"], "tsv": TABLES["csv"], "xlsm": TABLES["xlsx"]}
# Formats that hold one value, in which the rows are yet to be found.
TREES: dict[str, Callable[[Path, Problems], Any]] = {
    "json": read_json,
    "yaml": read_yaml,
    "yml": read_yaml,
}


def format_of(path: Path, named: str | None = None) -> str:
    return (named or extension(path)).lower().lstrip(".")
