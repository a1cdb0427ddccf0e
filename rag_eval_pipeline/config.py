"""rag-eval.yaml: its shape, and where it is found."""

import os
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.credentials import declare_plain
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.options import Options, parse_options

CONFIG_NAME = "rag-eval.yaml"
WORK_FOLDER_NAME = ".rag-eval"
DEFAULT_ASSESSOR = "cross-encoder/ms-marco-MiniLM-L6-v2"
_SUITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


def _gates(given: Any) -> Any:
    """A `gates:` whose lines have all been commented out is as good as left out."""
    return ["default"] if given in (None, "default") else given


class AddedPhrases(Options):
    """Refusal phrases that count beside the built-in ones."""

    add: Annotated[list[str], BeforeValidator(_listed)]


# The keys of a gate that each turn a rule on.
_GATE_RULES = {"min", "max", "max_drop", "max_worse", "max_removed"}


class GateConfig(Options):
    """A rule over the scores of one metric."""

    metric: str | None = None
    name: str | None = None
    """What reports call the gate. By default it describes the rule."""
    min: float | None = None
    """The lowest value allowed."""
    max: float | None = None
    """The highest value allowed."""
    each: bool = False
    """Hold every case to `min` and `max`, not their mean."""
    percentile: Annotated[float, Field(ge=0, le=100)] | None = None
    """Hold this percentile of all replies to `min` and `max`, not their mean: 95 for p95."""
    max_drop: Annotated[float, Field(ge=0)] | None = None
    """How far the mean may fall below the baseline's. A paired test tells a drop from noise."""
    max_worse: Annotated[int, Field(ge=0)] | None = None
    """How many cases may score worse than at the baseline."""
    max_removed: Annotated[int, Field(ge=0)] | None = None
    """How many of the baseline's cases may leave the golden set. It takes no metric."""
    strict: bool = False
    """Exit 1 when the gate is inconclusive."""
    tag: str | None = None
    """Apply the gate only to cases with this tag."""
    blocking: bool | None = None
    """Whether a failure fails the run. It does, but for `bert_f1` and `sentence_bert_cosine`."""

    @property
    def limits(self) -> dict[str, float]:
        """The rules that are set, by key."""
        return self.model_dump(include=_GATE_RULES, exclude_none=True)

    @field_validator(*sorted(_GATE_RULES), mode="before")
    @classmethod
    def _is_a_number(cls, given: Any) -> Any:
        # A rule that was left blank would silently hold nothing.
        if given is None or isinstance(given, bool):
            raise ValueError("give a number, or leave the key out")
        return given

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self.limits:
            raise ValueError(f"a gate needs one of {', '.join(sorted(_GATE_RULES))}")
        if self.metric is None and self.limits.keys() != {"max_removed"}:
            raise ValueError("a gate needs a 'metric'")
        if self.each and self.min is None and self.max is None:
            raise ValueError(
                "'each' goes with 'min' or 'max'; to hold each case to the baseline, use "
                "'max_worse: 0'"
            )
        if self.percentile is not None and (self.each or self.limits.keys() - {"min", "max"}):
            raise ValueError("'percentile' goes only with 'min' or 'max'; add a gate for the rest")
        if self.percentile is not None and 0 < self.percentile < 1:
            raise ValueError("'percentile' runs to 100, so write 95 and not 0.95")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max', so the gate could never pass")
        return self


class BaselineConfig(Options):
    """What a commit is compared with. By default, an earlier commit's replies in the store."""

    file: str | None = None
    """A committed baseline, written by `rag-eval baseline update`, to use instead."""
    exact: bool = False
    """Fail on any difference from the file, for better or worse."""
    evaluate: bool | None = None
    """Evaluate a baseline commit that has no run. By default, where the target has `launch`."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _exact_needs_a_file(self) -> Self:
        if self.exact and self.file is None:
            raise ValueError("'exact' holds a run to a committed baseline, so it needs 'file'")
        return self


class ConfirmConfig(Options):
    """Ask again where that can settle a verdict."""

    max_calls: Annotated[int, Field(ge=0)] | None = None
    """The most extra calls for one verdict. By default 4 a case, or 5 without `launch`."""


class IdRule(Options):
    """Translates ids that are not the corpus's, by a pattern or by a lookup file."""

    pattern: re.Pattern[str] | None = None
    """A regular expression. What it matches is replaced."""
    replace: str | None = None
    r"""The replacement, with \1 for the first group. By default that group, or else nothing."""
    file: str | None = None
    """A JSON object, or a table of two columns: the id as given, and the corpus's id."""
    only: Literal["returned", "labels"] | None = None
    """Apply the rule to one side. By default it applies to both."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.pattern is None) == (self.file is None):
            raise ValueError("give either 'pattern' or 'file'")
        return self


class AssessorConfig(Options):
    """A cross-encoder that grades retrieved passages on this machine."""

    model: Annotated[str, Field(min_length=1)] = DEFAULT_ASSESSOR
    """A Hugging Face name, or a folder. The default is made for English."""
    revision: str | None = None
    """Pins the model to a commit, tag or branch."""


_LISTED = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])
_Texts = Annotated[list[Annotated[str, Field(pattern=r"\S")]], _LISTED]
_Calls = Annotated[list[str | dict[str, Any]], _LISTED]


class ChecksConfig(Options):
    """What must hold of every case's reply. A broken check fails the run."""

    must_contain: _Texts = []
    """Phrases, compared without case, white space or Unicode form."""
    must_not_contain: _Texts = []
    must_match: _Texts = []
    """Regular expressions."""
    must_not_match: _Texts = []
    forbidden: _Texts = []
    """Documents that may be neither returned nor cited: ids, or patterns such as hr/*."""
    must_call: _Calls = []
    """Tools that an agent must call: names, patterns such as search_*, or {tool, arguments}."""
    must_not_call: _Calls = []
    max_steps: Annotated[int, Field(ge=0)] | None = None
    """The most calls of tools in one reply."""
    json_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit."""
    look_in: Literal["reply", "answer"] = "reply"
    """Where what must not appear is sought, also for the cases' own checks."""
    skip: _Texts = []
    """What is knowingly not checked: filters, filters.NAME, or a kind of promptfoo's assertions."""


class SuiteConfig(Options):
    """A corpus, cases, a target, metrics and gates."""

    corpus: str | dict[str, Any] | None = None
    """A folder, a file, a BEIR folder or zip, a URL, beir:NAME or hf:NAME."""
    cases: str | dict[str, Any] | None = None
    """The golden set. Optional where the corpus brings its own."""
    columns: dict[str, Any] | None = None
    """Which column of the golden set holds which field."""
    label_file: Annotated[str, Field(min_length=1)] | None = None
    """Where `rag-eval review` keeps its labels. By default, beside the golden set."""
    case_ids: Annotated[list[str], Field(min_length=1)] | None = None
    """Evaluate only these cases."""
    target: dict[str, Any] | None = None
    """The system under test: a `type` and its options. Only a suite with just a graph has none."""
    variants: dict[str, dict[str, Any]] = {}
    """For `compare`: by name, the options of `target` that differ, with `k` and `cost`."""
    k: Annotated[int, Field(ge=1)] | None = None
    """How many results to ask for. By default, the deepest cut-off among the metrics."""
    min_grade: Annotated[int, Field(ge=1)] = 1
    """The lowest grade that counts as relevant."""
    labels: Literal["chunks", "documents"] = "chunks"
    """Which labels score a case that has both kinds."""
    metrics: Annotated[list[str | dict[str, Any]], Field(min_length=1)] | None = None
    """Names, or mappings with a `name` and options. By default they follow the labels."""
    checks: ChecksConfig = ChecksConfig()
    gates: Annotated[list[Literal["default"] | GateConfig], BeforeValidator(_gates)] = ["default"]
    """`default` holds the suite to its baseline on all that its labels allow. [] is no gate."""
    baseline: BaselineConfig = BaselineConfig()
    formerly: Annotated[list[str], BeforeValidator(_listed)] | None = None
    """The suite's earlier names, whose history it carries on. [] starts with none."""
    llm: dict[str, Any] | None = None
    """This suite's language model, in place of the top-level one."""
    judge: str | dict[str, Any] | None = None
    """This suite's judge, in place of the top-level one."""
    assessor: Literal["local", "llm"] | AssessorConfig = "local"
    """What grades retrieved passages: a cross-encoder, or the suite's language model."""
    unlabelled: Literal["count", "assess"] = "assess"
    """With `assess`, a failure that the assessor's labels would remove is only inconclusive."""
    write_answers: bool = False
    """For a target that only searches: have the language model answer from what it retrieved."""
    graph: dict[str, Any] | None = None
    """A knowledge graph to check at each commit."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """How often each case is asked. More repeats see smaller drops in a noisy system."""
    confirm: bool | ConfirmConfig = True
    """Ask the cases that moved again, to tell a real break from noise."""
    refusal_phrases: list[str] | AddedPhrases | None = None
    """Words that make an answer a refusal. A list replaces the built-in ones; `add` keeps them."""
    follow_ups: Literal["both", "with_history"] = "both"
    """Whether a case with `history` is also asked without it, to show the two side by side."""
    id_map: Annotated[list[IdRule], BeforeValidator(_listed)] = []
    paths: Annotated[list[str], BeforeValidator(_listed)] = []
    """Globs from the repository's root. The sensor skips commits that change none of them."""
    max_errors: Annotated[str, Field(pattern=r"^([0-9]+|[0-9]{1,2}(\.[0-9]+)?%)$")] = "0"
    """How many cases may fail to be scored: a count, or a share such as 2%."""

    @field_validator("max_errors", mode="wrap")
    @classmethod
    def _is_count_or_share(cls, given: Any, validate: Callable[[Any], str]) -> str:
        try:
            return validate(given)
        except ValueError:
            raise ValueError("should be a count, or a share below 100% such as 2%") from None

    @field_validator("variants")
    @classmethod
    def _variants_are_usable(cls, variants: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, changes in variants.items():
            if not _SUITE_NAME.fullmatch(name):
                raise ValueError(f"'{name}': name a variant with letters, digits, '-' and '_'")
            if not changes:
                raise ValueError(
                    f"'{name}' changes nothing; the suite's own target is compared too"
                )
            if type(k := changes.get("k", 1)) is not int or k < 1:
                raise ValueError(f"'{name}': 'k' should be a whole number of 1 or more")
        return variants

    @property
    def own_gates(self) -> list[GateConfig]:
        return [gate for gate in self.gates if isinstance(gate, GateConfig)]

    def errors_allowed(self, cases: int) -> int:
        if self.max_errors.endswith("%"):
            return int(cases * Decimal(self.max_errors[:-1]) / 100)
        return int(self.max_errors)

    @model_validator(mode="after")
    def _has_cases(self) -> Self:
        if self.target is None:
            if self.variants:
                raise ValueError("'variants' change the suite's 'target', and it has none")
            scoring = self.metrics or self.own_gates or self.checks.model_fields_set
            if self.graph is None or self.corpus or self.cases or scoring:
                raise ValueError("a suite needs a 'target', unless it has only a 'graph'")
        elif self.corpus is None and self.cases is None:
            raise ValueError("a suite needs 'cases', or a 'corpus' that brings its own")
        return self


class S3Config(Options):
    """Additions to the usual AWS settings."""

    endpoint_url: str | None = None
    """For a service other than AWS. By default AWS_ENDPOINT_URL."""
    region: str | None = None
    """By default AWS_REGION, then AWS_DEFAULT_REGION, then the profile's."""


class NotifyConfig(Options):
    """Where to post when a watched branch or a monitored system turns red, and when it recovers."""

    url_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
    """The variable that holds the address. It gets a JSON object with `text`, as Slack takes it."""


class SensorConfig(Options):
    interval_seconds: Annotated[int, Field(ge=1)] = 60
    max_commits: Annotated[int, Field(ge=1)] = 5
    """The most commits launched for one branch in one tick; the newest are taken."""


class Config(Options):
    store: Annotated[str, Field(min_length=1)] = WORK_FOLDER_NAME
    """A folder, or s3://bucket/prefix."""
    s3: S3Config = S3Config()
    repo: str = "."
    """The git repository of the system under test."""
    branches: Annotated[list[str], Field(min_length=1)] = ["main"]
    """The watched branches: each has its own history and anchor. The first is the main one."""
    notify: NotifyConfig | None = None
    llm: dict[str, Any] | None = None
    """The language model that writes ground truth, answers for targets, and judges."""
    judge: str | dict[str, Any] | None = None
    """What scores the judged metrics. By default `llm`, and without one the local judge."""
    plain_env: Annotated[list[str], BeforeValidator(_listed)] = []
    """Variables whose values are no secrets, and so are not struck out of replies and logs."""
    sensor: SensorConfig = SensorConfig()
    nightly: str = "0 3 * * *"
    """When the nightly schedule runs, in cron syntax and UTC, once it is turned on."""
    suites: Annotated[dict[str, SuiteConfig], Field(min_length=1)]

    _path: Path = PrivateAttr(default_factory=lambda: Path.cwd() / CONFIG_NAME)
    _home: Path = PrivateAttr(default_factory=Path.cwd)
    _work_folder: Path | None = None

    @field_validator("plain_env")
    @classmethod
    def _declare_plain(cls, variables: list[str]) -> list[str]:
        declare_plain(variables)
        return variables

    @field_validator("suites")
    @classmethod
    def _names_are_plain(cls, suites: dict[str, SuiteConfig]) -> dict[str, SuiteConfig]:
        for name in suites:
            if not _SUITE_NAME.fullmatch(name):
                raise ValueError(f"'{name}': name a suite with letters, digits, '-' and '_'")
        return suites

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        """What a suite's paths are relative to."""
        return self._path.parent

    @property
    def home(self) -> Path:
        """What `store` and `repo` are relative to: for the bundled suite, the current folder."""
        return self._home

    @property
    def work_folder(self) -> Path:
        """Holds what belongs to this machine: the Dagster instance and unpublished results."""
        chosen = self._work_folder or os.environ.get("RAG_EVAL_HOME")
        return Path(chosen or self._home / WORK_FOLDER_NAME).absolute()

    def working_in(self, folder: Path) -> Self:
        """A copy with another work folder."""
        moved = self.model_copy()
        moved._work_folder = folder
        return moved


def bundled_config_path() -> Path:
    package = Path(__file__).resolve().parent
    # The wheel holds data/ inside the package; a checkout holds it beside the package.
    data = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return data / CONFIG_NAME


def find_config(given: str | Path | None = None) -> Path:
    """--config, then RAG_EVAL_CONFIG, then here or above in the repository, else the sample."""
    if named := given or os.environ.get("RAG_EVAL_CONFIG"):
        path = Path(named).expanduser()
        path = path / CONFIG_NAME if path.is_dir() else path
        if not path.is_file():
            raise ConfigError(
                f"There is no configuration at {path}.", "Check --config and RAG_EVAL_CONFIG."
            )
        return path.resolve()
    upwards = [Path.cwd(), *Path.cwd().parents]
    root = next((at for at, folder in enumerate(upwards) if (folder / ".git").exists()), 0)
    nearby = (
        folder / name for folder in upwards[: root + 1] for name in (CONFIG_NAME, "rag-eval.yml")
    )
    return next((path for path in nearby if path.is_file()), bundled_config_path())


def load_config(given: str | Path | None = None) -> Config:
    path = find_config(given)
    try:
        config = parse_options(Config, read_yaml(path), "")
    except ConfigError as error:
        raise ConfigError(f"{path}: {error.cause}", error.remedy) from None
    config._path = path
    config._home = Path.cwd() if path == bundled_config_path() else path.parent
    return config
