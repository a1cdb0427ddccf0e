"""Changes a suite's label file by one rule: a change replaces only the label that it names.

The page names a label by its version. A row of a sheet names what the same sheet said before.
Anything else is left as it is, and the caller is told.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.inputs.label_file import (
    Label,
    Reviewer,
    Subject,
    changing_labels,
    read_labels,
    strongest,
)
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.reviewed import label_path, under_todays_ids
from rag_eval_pipeline.stages.workspace import Workspace

_INSTANT = timedelta(microseconds=1)


class OwnLabel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A reviewer's own label, as the page holds it."""

    # The page makes one up for a new label, so it can undo the label while the server is away.
    version: Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
    grade: int
    answer: str | None = None
    hinted: bool = False
    # Only in a label that is put back, which must not outrank what came after it.
    at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @classmethod
    def of(cls, label: Label) -> "OwnLabel":
        return cls(label.version, label.grade, label.answer, label.hinted, label.at)


class Change(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Labelling, correcting, undoing and redoing are all this. Sending one twice does no harm."""

    subject: Subject
    # None removes the label.
    mark: OwnLabel | None
    # The version of the reviewer's label that the page showed, if it showed one.
    replaces: str | None = None


class LabelBook:
    def __init__(self, workspace: Workspace, plan: SuitePlan, corpus: str | None) -> None:
        self.path = label_path(workspace.config, plan)
        self._suite = workspace.open_archive(), workspace.repository, plan, corpus

    def labels(self) -> list[Label]:
        """With the documents that git has renamed under their new ids."""
        return self._renamed(read_labels(self.path))

    def apply(self, change: Change, reviewer: Reviewer) -> Label | None:
        """Returns None once the change is on the disk, or else the label that is in its way.

        Raises ValueError for a label that the subject cannot have.
        """
        subject, mark = change.subject, change.mark
        with changing_labels(self.path) as lines:
            given = self._by_subject(lines)[subject.id]
            own = newest_of(reviewer, given)
            if own and mark and own.version == mark.version:
                return None
            if own and own.version != change.replaces:
                return own
            if own:
                lines.remove(own)
            if mark:
                label = reviewer.label(subject, mark.grade, mark.answer, mark.hinted)
                # A correction counts even where the label before it came from a clock that is fast.
                at = mark.at or max([label.at, *(other.at + _INSTANT for other in given)])
                lines.append(replace(label, step=mark.version, at=at))
        return None

    def add_rows(self, rows: Sequence[Label]) -> dict[Label, Label]:
        """Save a sheet's labels. Returns each row that does not count, with the label that does."""
        overruled = {}
        with changing_labels(self.path) as lines:
            by_subject = self._by_subject(lines)
            for row, today in zip(rows, self._renamed(rows), strict=True):
                given = by_subject[today.id]
                own = newest_of(Reviewer(row.by, row.origin), given)
                if own is None or (own.value != row.value and _may_replace(row, own)):
                    new = _placed(row, own, given)
                    for kept in (lines, given):
                        kept.append(new)
                        if own:
                            kept.remove(own)
                if row.by_person and (counting := strongest(given)).value != row.value:
                    overruled[row] = counting
        return overruled

    def _renamed(self, labels: Sequence[Label]) -> list[Label]:
        return under_todays_ids(*self._suite, labels)

    def _by_subject(self, lines: Sequence[Label]) -> dict[str, list[Label]]:
        """The lines as the file has them, by the id that their subject has today."""
        found = defaultdict(list)
        for line, today in zip(lines, self._renamed(lines), strict=True):
            found[today.id].append(line)
        return found


def newest_of(reviewer: Reviewer, labels: Sequence[Label]) -> Label | None:
    """A merge can leave one reviewer with several labels on one subject."""
    return max(filter(reviewer.gave, labels), key=lambda label: label.at, default=None)


def _may_replace(row: Label, label: Label) -> bool:
    """An edited sheet corrects its own rows. An older copy of it does not turn them back."""
    return not label.by_person or (label.sheet == row.sheet and row.value not in label.formerly)


def _placed(row: Label, own: Label | None, given: Sequence[Label]) -> Label:
    """A sheet holds only open items, so it ranks below any label that it has not seen."""
    unseen = [label.at for label in given if not _may_replace(row, label)]
    at = max([row.at, *(label.at + _INSTANT for label in given)])
    return replace(
        row,
        at=min(unseen) - _INSTANT if unseen else at,
        formerly=(*own.formerly, own.value) if own and own.by_person else (),
    )
