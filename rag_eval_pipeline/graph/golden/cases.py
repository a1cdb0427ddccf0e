"""The four types of golden case, and reading a file of them. They name documents, not keys."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rag_eval_pipeline.errors import ConfigError, InputError, suggest
from rag_eval_pipeline.graph.schema import Words, one_or_many
from rag_eval_pipeline.graph.sources.tables import file_rows
from rag_eval_pipeline.inputs.formats.tables import TREES, format_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.options import Options, parse_options

Depth = Annotated[int, Field(ge=1, le=16)]


class GraphCase(Options):
    type: str
    name: Annotated[str, Field(min_length=1)]
    note: str = ""
    tenant: str | None = None
    """Needed only where the graph has several."""

    @property
    def wanted_names(self) -> list[str]:
        """The documents or entities that it starts from, or expects to reach."""
        fields = self.model_dump(exclude={"forbidden_docs", "stale_docs"})
        named = (value for key, value in fields.items() if key.endswith(("_doc", "_docs")))
        return [name for value in named for name in one_or_many(value)]


class WalkingCase(GraphCase):
    max_depth: Depth = 2
    relationship_types: Words = ()
    """Follow only these. By default, all."""
    direction: Literal["both", "out", "in"] = "both"


class PathCase(WalkingCase):
    start_doc: str
    end_doc: str
    max_depth: Depth = 4
    expect_found: bool = True
    hops: Depth | None = None
    """Some path must have exactly this many edges."""

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.start_doc == self.end_doc:
            raise ValueError("a path needs two different documents")
        if self.expect_found and (self.hops or 0) > self.max_depth:
            raise ValueError("'hops' is above 'max_depth', so the case could never pass")
        return self


class SeededCase(WalkingCase):
    seed_doc: str
    max_nodes: Annotated[int, Field(ge=1)] = 100
    forbidden_docs: Words = ()


class SubgraphCase(SeededCase):
    expected_docs: Words = ()

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.expected_docs or self.forbidden_docs):
            raise ValueError("give 'expected_docs' or 'forbidden_docs'")
        return self


class StalenessCase(SeededCase):
    stale_docs: Words = ()
    """Documents whose versions the search is to treat as no longer published."""
    expect_stale_rejections: bool = True


class TripletCase(GraphCase):
    subject_doc: str
    predicate: str
    expected_object_docs: Annotated[Words, Field(min_length=1)]


CASE_MODELS: dict[str, type[GraphCase]] = {
    "path": PathCase,
    "subgraph": SubgraphCase,
    "triplet": TripletCase,
    "staleness": StalenessCase,
}


def read_cases(path: Path) -> list[GraphCase]:
    if format_of(path) not in (*TREES, "jsonl", "ndjson"):
        raise InputError(
            f"{path} cannot hold graph cases.", "Write them as YAML, JSON or JSON Lines."
        )
    problems = Problems(str(path))
    cases: dict[str, GraphCase] = {}
    for place, values, _ in file_rows(path, (), problems):
        given = {key: _as_typed(value) for key, value in values.items() if value is not None}
        kind = given["type"] = str(given.get("type", "")).lower()
        if kind not in CASE_MODELS:
            problems.add(place, f"'type' is '{kind}'. {suggest(kind, CASE_MODELS)}")
            continue
        try:
            case = parse_options(CASE_MODELS[kind], given, "")
        except ConfigError as error:
            problems.add(place, "; ".join(line.strip() for line in error.cause.splitlines()[1:]))
            continue
        if cases.setdefault(case.name, case) is not case:
            problems.add(place, f"the name '{case.name}' is given twice")
    problems.raise_if_any()
    if not cases:
        raise InputError(f"{path} holds no cases.", "Write at least one.")
    return list(cases.values())


def _as_typed(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return tidy(str(value)) if isinstance(value, str) else value
