"""Writes the files that a command's flags name, and rows as CSV or Parquet."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import msgspec

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.local_files import replacing

Columns = Mapping[str, Sequence[object]]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


@contextmanager
def writing(path: Path, remedy: str = "Name a file that can be written.") -> Iterator[Path]:
    """Yields a draft that then takes the place of `path`. A failure is the user's to mend."""
    try:
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror or error}.", remedy) from error


def export_table(rows: Sequence[Mapping[str, object]], path: Path) -> None:
    """The suffix picks the format. The columns are the rows' keys; lists and mappings are JSON."""
    if not is_table(path):
        raise ConfigError(
            f"Cannot tell which kind of table {path.name} should be.",
            f"End its name in {' or '.join(_WRITERS)}.",
        )
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [_plain(row.get(name)) for row in rows] for name in names}
    with writing(path) as draft:
        _WRITERS[path.suffix.lower()](columns, draft)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _WRITERS


def without_guard(cell: str) -> str:
    """A CSV cell's text, without the apostrophe that kept it from running as a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int | float | datetime):
        return value
    return msgspec.json.encode(value, enc_hook=str).decode()


def _write_csv(columns: Columns, path: Path) -> None:
    buffer = io.StringIO()
    lines = (list(columns), *zip(*columns.values(), strict=True))
    csv.writer(buffer).writerows(map(_cell, line) for line in lines)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte order mark, which some other readers keep as text.
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    # The apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_parquet(columns: Columns, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrays = {}
    for name, values in columns.items():
        try:
            arrays[name] = pa.array(values)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            arrays[name] = pa.array([None if value is None else str(value) for value in values])
    pq.write_table(pa.table(arrays), path)


_WRITERS: dict[str, Callable[[Columns, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}
