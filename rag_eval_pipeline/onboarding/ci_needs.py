"""The libraries and environment variables that a CI job needs in order to run a configuration."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.sources import InputOptions, local_path
from rag_eval_pipeline.llm.provider import PROVIDERS, Block, overlaid
from rag_eval_pipeline.metrics.assessors import LocalAssessor
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.checks.assertions import metric_of, with_members
from rag_eval_pipeline.metrics.judged import JudgedMetric
from rag_eval_pipeline.metrics.local_judge.judge import Local
from rag_eval_pipeline.metrics.ranking import RankingMetric
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.suite.cases import load_cases
from rag_eval_pipeline.stages.suite.corpus import read_corpus
from rag_eval_pipeline.stages.suite.ground_truth import answer_sources
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import SuitePlan, plan_suites
from rag_eval_pipeline.stages.suite.suite import metrics_for
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.targets.reference.options import ReferenceOptions

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_COMMANDS = ("build", "start", "ingest", "teardown")
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_AWS_SETTINGS = ("AWS_REGION", "AWS_SESSION_TOKEN")
_FALKORDB_SETTINGS = ("FALKORDB_PORT", "FALKORDB_USERNAME", "FALKORDB_PASSWORD", "FALKORDB_SSL")
_LIST_THEM = "; list its 'metrics' if it needs no model"


@dataclass
class Needs:
    # Extras, and the keys of `libraries.PARTS`. Whether a local model is used is not known here.
    parts: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    # Passed on if they are set.
    optional: set[str] = field(default_factory=set)
    # Whether jobs upload into one running system, and so must take turns.
    shares_system: bool = False
    # What the user must provide besides.
    notes: list[str] = field(default_factory=list)


def find_needs(config: Config) -> Needs:
    """Defaults count, such as Nextcloud's variables. Raises ConfigError for a wrong suite."""
    needs = Needs()
    for plan in plan_suites(config):
        target = plan.target.options.model_dump() if plan.target else {}
        _add_options(needs, [plan.config.model_dump(exclude={"llm", "judge"}), target])
        if plan.target and plan.target.type_name == "mcp":
            needs.parts.add("mcp")
        needs.shares_system |= bool(target.get("upload") and not target.get("launch"))
        if not target.get("launch") and (note := _unlaunched(plan.entry, target)):
            needs.notes.append(note)
        for block in _model_blocks(config, plan.config.llm, plan.config.judge):
            _add_model(needs, block)
    if config.store.startswith("s3://"):
        needs.parts.add("aws")
        needs.secrets.update(_AWS_KEYS)
        needs.optional.update(_AWS_SETTINGS, ["AWS_ENDPOINT_URL"])
    needs.optional -= needs.secrets
    needs.notes = list(dict.fromkeys(needs.notes))
    return needs


def _unlaunched(suite: str, target: Mapping[str, Any]) -> str | None:
    if target.get("url"):
        return (
            f"'{suite}' calls a system that is running already. Give its target a 'launch' "
            "block, or deploy the commit in the pipeline before it is evaluated."
        )
    if target.get("function") or target.get("command"):
        return (
            f"'{suite}' runs your own code. Install what that needs at the marked place in the "
            "pipeline, or give its target a 'launch' block."
        )
    return None


def _model_blocks(config: Config, llm: Block | None, judge: Block | str | None) -> Iterator[Block]:
    """A suite's own blocks replace the top-level ones, and a judge builds on `llm`."""
    llm = (config.llm or {}) if llm is None else llm
    judge = config.judge if judge is None else judge
    own = {"provider": judge} if isinstance(judge, str) else judge
    yield llm
    if own and str(own.get("provider")).casefold() != "local":
        yield overlaid(llm, own, "judge", variables=False)


def _add_model(needs: Needs, block: Block) -> None:
    if not block.get("provider") or block.get("mode") == "replay":
        return
    name, kind = PROVIDERS.load(str(block["provider"]), "llm")
    needs.secrets.update(_variables(block))
    if not block.get("api_key_env"):
        needs.secrets.update(kind.usual_credentials(block))
    if kind.extra and name in PROVIDERS.built_in:
        needs.parts.add(kind.extra)
    if kind.address_variable and not block.get("base_url"):
        (needs.secrets if name == "azure" else needs.optional).add(kind.address_variable)
    if name == "bedrock":
        needs.parts.add("aws")
        needs.optional.update(_AWS_SETTINGS, ["AWS_BEARER_TOKEN_BEDROCK"])
        needs.secrets.update([] if block.get("region") else ["AWS_REGION"])
    if name == "ollama" and not block.get("base_url"):
        needs.notes.append(
            "A CI runner has no Ollama. Set OLLAMA_HOST, or commit recordings and replay them."
        )


def _add_options(needs: Needs, options: object) -> None:
    needs.secrets.update(_variables(options))
    for key, text in _texts(options):
        if text.startswith("hf:"):
            needs.parts.add("hf")
            needs.optional.add("HF_TOKEN")
        # Which database a variable names is not known here; only this one has an extra.
        if key == "url_env" or re.match(r"postgres(ql)?(\+\w+)?://", text):
            needs.parts.add("postgres")
            needs.optional.update([] if key == "url_env" else ["PGPASSWORD"])
        if key == "falkordb":
            needs.parts.add("graph")
            needs.secrets.add("FALKORDB_HOST")
            needs.optional.update(_FALKORDB_SETTINGS)


def _variables(options: object) -> Iterator[str]:
    """The environment variables that the options name."""
    for key, text in _texts(options):
        if (key == "env" or key.endswith("_env")) and _VARIABLE.fullmatch(text):
            yield text
        elif key not in _COMMANDS:
            # In a launch command, ${NAME} is the shell's.
            yield from re.findall(rf"\$\{{({_VARIABLE.pattern})\}}", text)


def _texts(options: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text, with the key that it stands under. In `env`, a name without a value counts."""
    if isinstance(options, Mapping):
        for name, value in options.items():
            yield from _texts(name, key) if key == "env" and value is None else ()
            yield from _texts(value, "" if key in ("env", "set_env") else str(name))
    elif isinstance(options, list | tuple):
        for item in options:
            yield from _texts(item, key)
    elif isinstance(options, str):
        yield key, options


def find_parts(config: Config) -> dict[str, str]:
    """The parts and extras that `rag-eval run` needs, each with what it is for."""
    parts = dict.fromkeys(find_needs(config).parts, config.path.name)
    # The real store may need a key that the job's install step does not have.
    with TemporaryDirectory(prefix="rag-eval-") as scratch:
        moved = config.working_in(Path(scratch)).model_copy(update={"store": f"{scratch}/store"})
        with Workspace(moved) as workspace:
            for plan in plan_suites(config):
                if use := next(_local_models(workspace, plan), None):
                    return parts | {"models": f"'{plan.name}': {use}"}
    return parts


def _local_models(workspace: Workspace, plan: SuitePlan) -> Iterator[str]:
    """What would run a model on this machine."""
    if plan.target is None:
        return
    models, target = SuiteModels(workspace, plan.config, plan.entry), plan.target.options
    if isinstance(target, ReferenceOptions) and (target.retriever != "bm25" or target.rerank_model):
        yield "the built-in system"
    yield from (name for name, metric in plan.metrics.items() if _is_local(metric, models))
    for kind in _assertion_kinds(plan, workspace.config.folder):
        if (scorer := metric_of(kind)) and _is_local(scorer, models):
            yield f"the assertion '{kind}', unless 'checks.skip' names it"
    if plan.config.metrics is not None:
        yield from _assessor(plan, plan.metrics.values(), models)
        return
    # The labels decide the other metrics.
    if (cases := _cases(workspace, plan)) is None:
        yield f"its cases cannot be read yet{_LIST_THEM}"
        return
    for metric in metrics_for(plan, cases):
        if _is_local(metric, models):
            yield f"{metric.name}, a default for its cases{_LIST_THEM}"
    # A BEIR set's cases are not read here, but they are known to have relevance labels.
    ranked = metrics_for(plan, cases) if cases else [make_metric("MRR"), *plan.metrics.values()]
    yield from _assessor(plan, ranked, models)
    unanswered = not cases or any(answer_sources(case, plan.config.min_grade) for case in cases)
    if plan.corpus and models.open_llm() and unanswered:
        yield f"bert_f1, a default for the reference answers that 'llm' writes{_LIST_THEM}"


def _assertion_kinds(plan: SuitePlan, folder: Path) -> list[str]:
    """The kinds of promptfoo's assertions that are run. That happens whatever `metrics` lists."""
    if plan.cases is None or not _is_in_checkout(plan.cases, folder):
        return []
    try:
        # Not the pipeline's step, which refuses an assertion whose model is not installed yet.
        cases = read_cases(plan.cases, folder).cases
    except RagEvalError:
        return []
    kinds = {check.type for case in cases for check in with_members(case.assertions)}
    skip = plan.config.checks.skip
    return sorted(kind for kind in kinds if not {kind, kind.removeprefix("not-")} & {*skip})


def _assessor(
    plan: SuitePlan, metrics: Iterable[Metric[Any]], models: SuiteModels
) -> Iterator[str]:
    """Without the assessor, CI would fail a commit that on a laptop only waits for labels."""
    gated = [gate.metric for gate in plan.gates] + list(metrics) * plan.has_default_gates
    assesses = plan.config.unlabelled == "assess" and isinstance(
        models.open_assessor(), LocalAssessor
    )
    if assesses and any(isinstance(metric, RankingMetric) for metric in gated):
        yield "the assessor, for a ranking gate that fails; 'unlabelled: count' needs none"


def _is_local(metric: Metric[Any], models: SuiteModels) -> bool:
    if isinstance(metric, JudgedMetric):
        return isinstance(metric.own_judge(models.open_judge()), Local)
    if metric.family == "assessed":
        return isinstance(models.open_assessor(), LocalAssessor)
    return metric.model_scored


def _cases(workspace: Workspace, plan: SuitePlan) -> Sequence[Case] | None:
    """None where the cases are not in the checkout. A BEIR set has only relevance labels."""
    source = plan.cases or plan.corpus
    if source and source.source.startswith("beir:"):
        return []
    if source is None or not _is_in_checkout(source, workspace.config.folder):
        return None
    try:
        own = plan.corpus if plan.cases is None else None
        corpus = read_corpus(workspace, plan, own) if own else None
        return workspace.open_archive().cases(load_cases(workspace, plan, corpus).content)
    except RagEvalError:
        return None


def _is_in_checkout(source: InputOptions, folder: Path) -> bool:
    topics = source.topics if isinstance(source, CasesOptions) else None
    return local_path(source, folder) is not None and "://" not in f"{source.source} {topics}"
