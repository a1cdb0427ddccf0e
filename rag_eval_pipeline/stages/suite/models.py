"""A suite's language model, judge and assessor, as its configuration and language choose them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import msgspec

from rag_eval_pipeline.config import AssessorConfig, SuiteConfig
from rag_eval_pipeline.errors import ConfigError, StoreError
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.llm.provider import Block, make_provider, overlaid
from rag_eval_pipeline.metrics.assessors import LocalAssessor, ModelAssessor
from rag_eval_pipeline.metrics.base import Assessor, Judge, Metric
from rag_eval_pipeline.metrics.judged import JudgedMetric
from rag_eval_pipeline.metrics.local_judge.judge import LOCAL, Local, LocalOptions
from rag_eval_pipeline.metrics.model_judge import ModelJudge
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.models.languages import language_of
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Case, digest
from rag_eval_pipeline.stages.workspace import Workspace, once
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import FORMAT, read_document, write_document

_NAME_ONE = "Set 'llm' in the configuration, or pass --provider."


class SuiteModels:
    """Without a `suite`, those of the configuration's top level. Nothing is contacted here."""

    def __init__(
        self,
        workspace: Workspace,
        suite: SuiteConfig | None = None,
        entry: str = "",
        *,
        flags_name_judge: bool = False,
    ) -> None:
        """With `flags_name_judge`, --provider and --model override `judge` as well as `llm`."""
        self._flags_name_judge = flags_name_judge
        self._workspace = workspace
        self._suite = suite
        self._entry = entry
        self._opened: list[LanguageModel] = []
        self._cases: Sequence[Case] = ()
        self._are_the_suites = False

    def speak_as(self, cases: Sequence[Case], *, are_the_suites: bool = False) -> None:
        """Give the cases whose language chooses the local models, before anything is scored."""
        if cases:
            self._cases, self._are_the_suites = cases, are_the_suites

    @once
    def find_language(self) -> str:
        """The language of the cases, as an ISO code."""
        if self._are_the_suites:
            return steady_language(self._workspace.open_store(), self._entry, self._cases)
        return language_of(case_texts(self._cases))

    @once
    def open_llm(self) -> LanguageModel | None:
        """The suite's language model, or None if no provider is named."""
        return self._open(self._llm_block, self._configured("llm")[1])

    @once
    def open_llm_or_ollama(self) -> LanguageModel:
        """For the commands that do nothing but write with a model."""
        if self._llm_block.get("provider") and (named := self.open_llm()):
            return named
        where = self._configured("llm")[1]
        block = overlaid(self._llm_block, {**self._flags, "provider": "ollama"}, where)
        return cast(LanguageModel, self._open(block, where))

    @property
    def is_named(self) -> bool:
        return bool(self._llm_block.get("provider") or self._llm_block.get("model"))

    @once
    def open_judge(self) -> Judge:
        given, where = self._configured("judge")
        own = {"provider": given} if isinstance(given, str) else dict(given or {})
        options = self._workspace.options
        flags = self._flags if self._flags_name_judge else self._limits
        is_local = _is_local(own.get("provider"))
        if _is_local(options.provider) or (is_local and "provider" not in flags):
            kept = {key: own[key] for key in own if is_local and key != "provider"}
            chosen = options.model if _is_local(options.provider) else flags.get("model")
            return self._local(kept | ({"model": chosen} if chosen else {}), where)
        model = None
        if own and not is_local:
            block = overlaid(self._llm_block, own, where, variables=False)
            model = self._open(overlaid(block, flags, where, variables=False), where)
        model = model or self.open_llm()
        if model is None:
            return self._local({}, where)
        listed = (self._suite and self._suite.metrics) or ()
        names = [entry if isinstance(entry, str) else entry.get("name") for entry in listed]
        covers = COVERAGE in (str(name).casefold() for name in names)
        return ModelJudge(model, self._local({}, where), one_reading=covers)

    @once
    def open_assessor(self) -> Assessor:
        """Local unless the suite asks for its language model, which costs a call a passage."""
        given, workspace = self._suite.assessor if self._suite else "local", self._workspace
        if given == "llm":
            if (llm := self.open_llm()) is None:
                raise ConfigError(
                    f"suites.{self._entry}: 'assessor: llm' needs a language model.", _NAME_ONE
                )
            return ModelAssessor(llm)
        options = given if isinstance(given, AssessorConfig) else AssessorConfig()
        return LocalAssessor(
            options,
            workspace.config.folder,
            workspace.open_store(),
            workspace.progress,
            self.find_language,
        )

    def check(self, metrics: Iterable[Metric[Any]]) -> None:
        """Raise for a wrong option, and for whatever a judged metric or `write_answers` lacks."""
        llm, judge = self.open_llm(), self.open_judge()
        for metric in metrics:
            if isinstance(metric, JudgedMetric):
                metric.own_judge(judge).check(metric.task)
            elif metric.family == "assessed":
                self.open_assessor().check()
        # By default it is needed only once a ranking gate fails, and most runs never load it.
        suite = self._suite
        if suite and suite.unlabelled == "assess" and "unlabelled" in suite.model_fields_set:
            self.open_assessor().check()
        if self._suite and self._suite.write_answers and not self._workspace.options.rescore:
            if llm is None:
                raise ConfigError(
                    f"suites.{self._entry}: 'write_answers' needs a language model.", _NAME_ONE
                )
            llm.check()

    def greet(self, metrics: Sequence[Metric[Any]]) -> Iterator[str]:
        """For `doctor`: check, then try each language model, and find the local judge's."""
        self.check(metrics)
        yield from (model.greet() for model in self._opened)
        judged = [metric for metric in metrics if isinstance(metric, JudgedMetric)]
        for metric in judged:
            if isinstance(judge := metric.own_judge(self.open_judge()), Local):
                yield f"The local judge has {judge.identity(metric.task)['model']}."
                break

    def usage(self) -> dict[str, dict[str, int]]:
        totals: dict[str, Counter[str]] = {}
        for model in self._opened:
            if any((counts := model.usage.counts()).values()):
                totals.setdefault(model.name, Counter()).update(counts)
        return {name: dict(counts) for name, counts in totals.items()}

    def _configured(self, key: str) -> tuple[Any, str]:
        if (own := getattr(self._suite, key, None)) is not None:
            return own, f"suites.{self._entry}.{key}"
        return getattr(self._workspace.config, key), key

    @cached_property
    def _llm_block(self) -> Block:
        given, where = self._configured("llm")
        if _is_local((given or {}).get("provider")):
            raise ConfigError(
                f"{where}: the local judge cannot write text.", "Set 'judge: local' instead."
            )
        return overlaid(given or {}, self._flags, where)

    @property
    def _limits(self) -> Block:
        options = self._workspace.options
        given = {"mode": options.llm_mode, "max_calls": options.max_calls}
        return {key: value for key, value in given.items() if value is not None}

    @property
    def _flags(self) -> Block:
        options = self._workspace.options
        if _is_local(options.provider):
            return self._limits
        given = {"provider": options.provider, "model": options.model}
        return {**self._limits, **{key: value for key, value in given.items() if value}}

    def _open(self, block: Block, where: str) -> LanguageModel | None:
        if (provider := make_provider(block, where)) is None:
            return None
        self._opened.append(self._workspace.model_pool.open(provider, where))
        return self._opened[-1]

    def _local(self, given: Block, where: str) -> Judge:
        workspace, options = self._workspace, parse_options(LocalOptions, given, where)
        return Local(
            options,
            workspace.config.folder,
            workspace.open_store(),
            workspace.progress,
            self.find_language,
        )


def _is_local(provider: object) -> bool:
    return str(provider).casefold() == LOCAL


class _Named(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    language: str
    # A hash of the texts that it was named for.
    texts: str


def steady_language(store: Store, suite: str, cases: Sequence[Case]) -> str:
    """The store remembers it, so that a few new cases cannot change a suite's models.

    Replies have no say: a commit that answers in the wrong language must score worse.
    """
    key, texts, earlier = f"languages/{suite}.json", case_texts(cases), None
    with suppress(StoreError):
        earlier = read_document(store, key, _Named)
    if earlier and earlier.texts == digest(texts):
        return earlier.language
    language = language_of(texts, earlier.language if earlier else None)
    with suppress(StoreError):
        write_document(store, key, _Named(language=language, texts=digest(texts)))
    return language


def case_texts(cases: Sequence[Case]) -> list[str]:
    return [" ".join([case.question, *case.answers[:1]]) for case in cases]
