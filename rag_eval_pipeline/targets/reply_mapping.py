"""The `reply` block: where a system's reply has each field. inputs/paths.py defines the paths."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, TypeAdapter

from rag_eval_pipeline.inputs.names import USAGE_PATHS
from rag_eval_pipeline.inputs.paths import matches
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.targets.fields import JsonPath


def _compiles(given: Any) -> Any:
    """Checked here, because a union would report a problem once for each of its forms."""
    for path in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(path, str) or not path.strip():
            raise ValueError("should be a JSON path such as data.answer, or a list of them")
        TypeAdapter(JsonPath).validate_python(path)
    return given


# One path, or several of which the first that is found counts.
Paths = Annotated[str | tuple[str, ...], BeforeValidator(_compiles)]


def value_at(path: str, document: Any) -> Any:
    """The first match, or None."""
    return next((match.value for match in matches(path, document)), None)


def decoded(body: str) -> Any:
    """A message's body as data, if it is a JSON object or list; any other text as it is."""
    if body.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(body)
    return body


# In a chat completion, whole or streamed.
_CHAT_REASONING = tuple(
    path
    for key in ("reasoning_content", "reasoning")
    for path in (
        f"choices[0].message.{key}",
        f"events[?@.data.choices[0].delta.{key} > ''].data.choices[0].delta.{key}",
    )
)


class SourceMapping(Options):
    """Paths within one source. Those left out are read under their usual names.

    Where paths give lists, the item is a group, with one source for each place in those lists.
    """

    id: Paths | None = None
    """The document's id, as the labels have it."""
    chunk_id: Paths | None = None
    text: Paths | None = None
    score: Paths | None = None
    start_byte: Paths | None = None
    page: Paths | None = None
    in_prompt: Paths | None = None
    """True or false: whether the model was shown it."""
    metadata: Paths | None = None
    """The object with the fields that filters name."""


class StepMapping(Options):
    """Paths within one step, for a shape that is not recognised. An item with no tool is none."""

    tool: Paths = ("tool", "name")
    arguments: Paths = ("arguments", "args", "input")


class CitationMapping(Options):
    """Paths within one citation. Those left out are read under their usual names."""

    document_id: Paths | None = None
    chunk_id: Paths | None = None
    start_byte: Paths | None = None
    end_byte: Paths | None = None
    quote: Paths | None = None
    source_index: Paths | None = None
    """The place of the cited source among the sources, from 0, in place of `document_id`."""


class ReplyMapping(Options):
    """JSON paths. A list tries each in turn, and null turns a field off."""

    decode: Paths | None = None
    """Has no effect: every path goes into texts that hold JSON."""
    answer: Paths | None = "answer"
    sources: Paths | None = "sources"
    """The list of sources, best first."""
    searches: bool | None = None
    """Whether the lists under `sources` are separate searches. By default their fields tell."""
    source: SourceMapping = SourceMapping()
    sources_in_prompt: NonNegativeInt | Paths | None = None
    """How many of each search's first sources the model is shown, or where the reply says so."""
    split_sources_at: str | None = Field(default=None, min_length=1)
    """For sources that are text, such as "pool.md: It opens…": what follows the id."""
    citations: Paths | None = "citations"
    citation: CitationMapping = CitationMapping()
    steps: Paths | None = "steps"
    """The list of an agent's calls of tools, or of the messages or events that hold them."""
    step: StepMapping = StepMapping()
    abstained: Paths | None = "abstained"
    """True or false."""
    refusal: Paths | None = None
    """Anything here, such as a reason, means that the system declined to answer."""
    answered: Paths | None = None
    """False here means that it declined, and anything else that it did not."""
    error: Paths | None = ("error", "errors")
    """Anything here makes the reply a fault. Null also turns off the test of `success`."""
    apology: re.Pattern[str] | None = None
    """An answer in which this regular expression is found is a fault."""
    input_tokens: Paths | None = USAGE_PATHS["input_tokens"]
    output_tokens: Paths | None = USAGE_PATHS["output_tokens"]
    cost: Paths | None = USAGE_PATHS["cost"]
    """What the reply cost, in any one currency."""
    reasoning: Paths | None = (*USAGE_PATHS["reasoning"], *_CHAT_REASONING)
    """Reasoning that comes beside the answer. Checks search it too."""
    metadata: dict[str, Paths] = {}
    """Further values to keep with the reply: a name for each, and its path."""
