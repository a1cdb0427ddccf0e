"""Gathering an input's problems, so that they are all reported at once."""

from typing import NamedTuple

from rag_eval_pipeline.errors import InputError

_SHOWN = 50
# Past this many the file is not what it was taken for, and reading on only wastes time.
_ENOUGH = 1000
_CORRECT_IT = "Correct it and run again."


class Unreadable(ValueError):
    """One value cannot be read. Whoever catches this knows the file and the line."""


class Unrun(NamedTuple):
    """An assertion that cannot be run. `checks.skip` may name its `kind` or its `obstacle`."""

    kind: str
    # The kind itself, or what is in its way, such as "transform".
    obstacle: str
    place: str


class Problems:
    """The errors, warnings and doubts of one source. Every reader of the source adds to them."""

    def __init__(
        self, source: str, *, encoding: str | None = None, allows_duplicate_ids: bool = False
    ) -> None:
        self.source = source
        # The codec of the source's text files, where the user names it.
        self.encoding = encoding
        # `cases check` lists duplicates among its findings, and so has to read past them.
        self.allows_duplicate_ids = allows_duplicate_ids
        # Columns that may be misread, each with the field that is likeliest and the reason.
        self.doubts: dict[str, tuple[str, str]] = {}
        # promptfoo's assertions that cannot be run.
        self.unrun: list[Unrun] = []
        self._found: list[str] = []
        self._notes: dict[str, tuple[str, int]] = {}
        self._noted_files: set[tuple[str, str]] = set()

    def add(self, place: str, cause: str) -> None:
        self._found.append(f"{place}: {cause}")
        if len(self._found) >= _ENOUGH:
            self.raise_if_any()

    def add_error(self, error: InputError) -> None:
        """The failure of one file among several."""
        self._found.append(str(error).removesuffix(f" {_CORRECT_IT}").replace("\n", "\n  "))

    def doubt(self, column: str, field: str, why: str) -> None:
        self.doubts.setdefault(column, (field, why))

    def note(self, remark: str, place: str = "") -> None:
        """Something to warn of. A remark that recurs is given once, with its first place."""
        first, count = self._notes.get(remark, (place, 0))
        self._notes[remark] = (first, count + 1)

    def note_once(self, remark: str, file: str) -> None:
        """As `note`, about a whole file. It counts once, however often the file is opened."""
        if (remark, file) not in self._noted_files:
            self._noted_files.add((remark, file))
            self.note(remark, file)

    @property
    def warnings(self) -> list[str]:
        return [
            f"{place or self.source}{f' and {count - 1:,} more' * (bool(place) and count > 1)}: "
            f"{remark}"
            for remark, (place, count) in self._notes.items()
        ]

    def raise_if_any(self) -> None:
        count = len(self._found)
        if count == 1:
            raise InputError(f"{self._found[0].rstrip('.')}.", _CORRECT_IT)
        if count:
            total = f"{count:,}{' or more' * (count >= _ENOUGH)}"
            listed = "".join(f"\n  {problem}" for problem in self._found[:_SHOWN])
            rest = f"\n  and {count - _SHOWN:,} more" * (count > _SHOWN)
            raise InputError(
                f"{self.source} has {total} problems:{listed}{rest}", "Correct them and run again."
            )


def excerpt(value: object, length: int = 60) -> str:
    """A value, quoted and cut short for a message."""
    text = " ".join(str(value).split())
    return repr(text if len(text) <= length else f"{text[: length - 1]}…")
