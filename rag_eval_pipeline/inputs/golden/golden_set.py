"""A golden set as it was read."""

from dataclasses import dataclass, field

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.problems import Unrun
from rag_eval_pipeline.records import Case


@dataclass(frozen=True)
class GoldenSet:
    cases: list[Case]
    columns: dict[str, str] = field(default_factory=dict)
    """Each column as written, and the field that it was read as."""
    left_over: list[str] = field(default_factory=list)
    """The columns that were kept as metadata."""
    warnings: list[str] = field(default_factory=list)
    unrun: list[Unrun] = field(default_factory=list)
    doubt: InputError | None = None
    """Why the columns may be misread, with the block that would settle it."""
    unlabelled: InputError | None = None
    """The same for a set in which no label was found, although some column could be one."""

    def settled(self, needs_labels: bool = True) -> "GoldenSet":
        """Raises for a doubt. Whatever scores the cases calls this first."""
        if doubt := self.doubt or (self.unlabelled if needs_labels else None):
            raise doubt
        return self
