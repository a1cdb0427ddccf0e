"""The system under test at one commit: its settings, its corpus and its running target."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.llm.chat import ChatRequest, read_prose
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.records import Document, digest
from rag_eval_pipeline.stages.suite.corpus import corpus_at
from rag_eval_pipeline.stages.suite.plan import SuitePlan, TargetPlan, plan_targets, varied_target
from rag_eval_pipeline.stages.workspace import Workspace, once
from rag_eval_pipeline.targets.base import (
    Preparation,
    SampledText,
    SamplingRequest,
    Target,
    TargetContext,
)

_K_IS_NOT_SENT = (
    "The suite sets k, but no request carries it, so the target returns as many results as it "
    "likes. Put {k} in the request, or give the function a parameter k."
)


class Sampler:
    """Takes a target's sampling requests to the suite's language model."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._was_used = False

    def __call__(self, request: SamplingRequest) -> SampledText:
        self._was_used = True
        # The evaluator pays, so its limit holds too.
        limit = min(request.max_tokens, self.model.options.max_tokens)
        asked = ChatRequest("sampling", request.messages, request.system, limit)
        return SampledText(self.model.ask(asked, read_prose).text, self.model.options.model)

    def warnings(self) -> list[str]:
        said = f"The target had {self.model.name} write for it (MCP sampling)."
        return [f"{said} The answer scores depend on that model."] if self._was_used else []


class System:
    """`prepare` starts the target. `todays_corpus` is the hash of the work tree's corpus."""

    def __init__(
        self,
        workspace: Workspace,
        plan: SuitePlan,
        commit: Commit,
        todays_corpus: str | None,
        k: int,
        llm: LanguageModel | None = None,
    ) -> None:
        if plan.target is None:
            raise ConfigError(f"The suite '{plan.name}' has no target.", "It only checks a graph.")
        self._target_plan = target = plan.target
        self.borrowed: str | None = None
        self.writer = llm if plan.config.write_answers else None
        # Only a target with this option can sample, and one that sets it brings its own function.
        samples = getattr(target.options, "sampling", "") is None
        self.sampler = Sampler(llm) if llm and samples else None
        self._workspace = workspace
        self._plan = plan
        self._commit = commit
        self._todays_corpus = todays_corpus
        committed = self._committed_target() if target.kind.options_from_commit else None
        self._todays_settings = target.kind.options_from_commit and committed is None
        context = TargetContext(
            suite=plan.name,
            commit=commit,
            repository=workspace.repository,
            folder=workspace.config.folder,
            scratch=workspace.new_scratch(),
            k=plan.top_k or k,
            store=workspace.open_store(),
            progress=workspace.progress,
            sampler=self.sampler,
        )
        self.target: Target[Any] = target.kind((committed or target).options, context)
        self.k = None if self.target.recorded else k
        self._k_was_set = plan.config.k is not None
        self._closed = False

    @once
    def check(self) -> None:
        """Raise for what is wrong with the target or the commit's corpus, and start nothing."""
        self.target.check()
        self.read_corpus()

    def read_corpus(self) -> str | None:
        """The hash of the corpus as the commit has it."""
        return self._export_corpus()[0]

    def read_documents(self) -> Iterable[Document] | None:
        corpus = self.read_corpus()
        return self._workspace.open_archive().documents(corpus) if corpus else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = {"type": self._target_plan.type_name, **self.target.settings()}
        if self._plan.top_k:
            settings["top_k"] = self._plan.top_k
        if self.writer:
            settings["answers_written_by"] = self.writer.identity("write_answers")
        if self.sampler:
            settings["sampling_model"] = self.sampler.model.identity()
        return settings

    def fingerprint(self) -> str:
        """Attempts with the same one are repeats of each other."""
        return digest([self.settings, self.k, self.read_corpus()])

    @once
    def prepare(self) -> Preparation:
        """Start the target and give it the corpus, unless that has been done."""
        self.check()
        prepared = self.target.prepare(self.read_documents())
        if self._k_was_set and not self.target.carries_k:
            prepared = replace(prepared, warnings=[*prepared.warnings, _K_IS_NOT_SENT])
        if self._workspace.work_tree.sha is None or self._commit == self._workspace.work_tree:
            return prepared
        untracked = self._export_corpus()[1]
        borrowed = {
            "the target's settings": self._todays_settings,
            "the target's replies": prepared.from_work_tree,
            f"the corpus ({untracked.name if untracked else ''})": untracked is not None,
        }
        if not (parts := [part for part, todays in borrowed.items() if todays]):
            return prepared
        self.borrowed = (
            f"Commit {self._commit.key[:10]} is not what the work tree holds, and "
            f"{' and '.join(parts)} could not be taken from it. Today's were used, so these "
            "results may not be that commit's."
        )
        binding = "asserted" if self._todays_settings else prepared.binding
        return replace(prepared, binding=binding, warnings=[*prepared.warnings, self.borrowed])

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.target.close()

    @once
    def _export_corpus(self) -> tuple[str | None, Path | None]:
        if self._plan.corpus is None or self._todays_corpus is None:
            return None, None
        return corpus_at(
            self._workspace, self._plan.name, self._plan.corpus, self._todays_corpus, self._commit
        )

    def _committed_target(self) -> TargetPlan | None:
        """The suite's target in the commit's copy of the configuration, if it is of this type."""
        workspace, sha = self._workspace, self._commit.sha
        if workspace.repository is None or sha is None or self._commit.dirty:
            return None
        exported = workspace.repository.export(sha, workspace.config.path, workspace.new_scratch())
        if exported is None:
            return None
        try:
            suite, variant = read_yaml(exported)["suites"][self._plan.entry], self._plan.variant
            given = varied_target(suite["target"], suite["variants"][variant] if variant else {})
            if str(given["type"]).casefold() != self._target_plan.type_name.casefold():
                return None
            return plan_targets(given, f"suites.{self._plan.entry}.target")[self._plan.part]
        except (AttributeError, KeyError, TypeError):
            return None
        except ConfigError as error:
            raise ConfigError(
                f"{workspace.config.path.name}, as commit {sha[:10]} has it: {error.cause}",
                "Evaluate another commit.",
            ) from error
