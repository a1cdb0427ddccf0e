"""rag-eval doctor: checks a project. Nothing is launched, uploaded or left in the store."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import reveal, withhold
from rag_eval_pipeline.errors import ConfigError, RagEvalError, StoreError, TargetError, counted
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.similarity import SentenceCosineOptions
from rag_eval_pipeline.models.hub import pin
from rag_eval_pipeline.records import Outcome, Request
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.workspace import once
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.store.opening import open_store
from rag_eval_pipeline.targets.base import Target
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.deployment.deployment import Deployment, DeploymentOptions
from rag_eval_pipeline.targets.deployment.version import names_commit

Status = Literal["ok", "warning", "broken", "skipped"]
_RETRIES = 2
_STYLES = {"ok": "green", "warning": "yellow", "broken": "bold red", "skipped": "dim"}
_BROKEN = 2


class DoctorFinding(msgspec.Struct, frozen=True):
    status: Status
    detail: str
    remedy: str = ""
    check: str = ""
    suite: str | None = None


class Examination(Evaluation):
    """Works in a scratch store, so that a broken store fails only its own check."""

    @once
    def open_store(self) -> Store:
        return FolderStore(self.new_scratch())


def _configuration(examination: Examination) -> Iterator[DoctorFinding]:
    yield DoctorFinding("ok", f"{examination.config.path}: {', '.join(examination.suites)}")


def _store(examination: Examination) -> Iterator[DoctorFinding]:
    store, key = open_store(examination.config), f"doctor-{unique_name()}"
    # Past the outbox, which would keep a refused write and report success.
    remote: Store = getattr(store, "remote", store)
    remote.put(key, key.encode())
    try:
        if remote.get(key) != key.encode():
            raise StoreError(f"{remote.location()} lost what was written.", "Check the store.")
        remote.keys("uploads")
    finally:
        remote.delete(key)
    yield DoctorFinding("ok", f"{remote.location()} can be written, read and listed.")


def _git(examination: Examination) -> Iterator[DoctorFinding]:
    if shutil.which("git") is None:
        yield DoctorFinding(
            "warning", "git is not on the PATH.", "Install it, or give --commit a SHA."
        )
        return
    if (repository := examination.repository) is None:
        remedy = "Point 'repo' at the system's repository, or give --commit a SHA."
        yield DoctorFinding(
            "warning", "There is no git repository, so there is no baseline.", remedy
        )
        return
    commit = examination.commit()
    if commit.sha is None:
        yield DoctorFinding(
            "warning", f"{repository.root} has no commit.", "Commit the system's files."
        )
        return
    yield DoctorFinding("ok", f"{repository.root}, commit {commit.sha[:10]}")
    if commit.dirty:
        detail = "Tracked files have uncommitted changes, so a run cannot serve as a baseline."
        yield DoctorFinding("warning", detail, "Commit them, or pass --commit HEAD.")
    if repository.is_shallow():
        remedy = "Run `git fetch --unshallow`; with actions/checkout, set `fetch-depth: 0`."
        yield DoctorFinding(
            "warning", "The clone is shallow, so a baseline may not be found.", remedy
        )
    for branch in examination.config.branches:
        if repository.branch_tip(branch) is None:
            remedy = "Fetch it, or correct 'branches' in the configuration."
            yield DoctorFinding("warning", f"There is no branch '{branch}' in this clone.", remedy)


def _inputs(pipeline: Pipeline) -> Iterator[DoctorFinding]:
    cases = pipeline.cases(corpus := pipeline.corpus())
    documents = counted(corpus.documents, "document") if corpus else "no corpus"
    yield DoctorFinding("ok", f"{counted(cases.count if cases else 0, 'case')}, {documents}")
    for warning in (*(corpus.warnings if corpus else ()), *(cases.warnings if cases else ())):
        yield DoctorFinding("warning", warning)


def _models(pipeline: Pipeline) -> Iterator[DoctorFinding]:
    try:
        metrics = list(pipeline.scorer().suite.metrics)
    except RagEvalError:
        metrics = list(pipeline.plan.metrics.values())
    findings = [found for metric in metrics for found in _guarded(partial(_model, metric))]
    findings += _guarded(
        lambda: (DoctorFinding("ok", said) for said in pipeline.models.greet(metrics))
    )
    yield from findings or [DoctorFinding("ok", "No metric needs a model.")]


def _model(metric: Metric[Any]) -> Iterator[DoctorFinding]:
    metric.check()
    if isinstance(options := metric.options, SentenceCosineOptions):
        owner = getattr(metric, "owner", "")
        model = pin(options.model, options.revision, owner=owner, base=metric.folder)
        yield DoctorFinding("ok", f"{metric.name}: found {model.name} at {model.revision[:17]}")
    elif metric.model_scored:
        yield DoctorFinding("ok", f"{metric.name}: its model is configured")


def _target(pipeline: Pipeline) -> Iterator[DoctorFinding]:
    if pipeline.plan.target is None:
        yield DoctorFinding("ok", "The suite only checks a graph.")
        return
    try:
        attempts = pipeline.scorer().attempts
    except RagEvalError:
        yield DoctorFinding("skipped", "It needs the suite's cases.")
        return
    target = attempts.check(pipeline.workspace.commit()).target
    options = target.options
    if not isinstance(options, DeploymentOptions):
        yield DoctorFinding("ok", f"The {pipeline.plan.target.type_name} target has what it needs.")
    elif options.launch:
        yield DoctorFinding("ok", "There is a commit to launch, and its variables are set.")
        yield DoctorFinding(
            "skipped", "It was not launched.", "`rag-eval upload` builds and starts it."
        )
    else:
        # A case with filters or a history may need more of the target than any other.
        case = min(attempts.suite.cases, key=lambda case: bool(case.history or case.filters))
        yield from _guarded(partial(_one_question, target, Request.of(case), bool(case.answers)))
    if isinstance(options, DeploymentOptions):
        with closing(Deployment(options, target.context)) as deployment:
            if not options.launch:
                yield from _guarded(partial(_version, deployment, target))
            if options.upload and "{port}" not in options.upload.url:
                yield from _guarded(partial(_upload, deployment))


def _one_question(
    configured: Target[Any], request: Request, expects_answer: bool
) -> Iterator[DoctorFinding]:
    changes: dict[str, Any] = {"upload": None, "version": None}
    if getattr(configured.options, "retries", 0) > _RETRIES:
        changes["retries"] = _RETRIES
    options, outcomes = configured.options.model_copy(update=changes), list[Outcome]()
    with closing(type(configured)(options, configured.context)) as target:
        target.check()
        target.prepare(None)
        target.ask([request], outcomes.append)
    reply = outcomes[0].reply if outcomes else None
    if reply is None:
        error = outcomes[0].error if outcomes else "there was no reply"
        raise TargetError(f"Case '{request.case_id}' failed: {error}")
    answer = f"the answer {withhold(reply.answer)}" if reply.answer else "no answer"
    detail = f"Case '{request.case_id}' got {len(reply.sources or ())} sources and {answer}."
    if expects_answer and reply.answer is None and not reply.abstained and reply.sources:
        remedy = "The case has a reference answer. If the target answers, set 'reply.answer'."
        yield DoctorFinding("warning", detail, remedy)
    elif reply.answer or reply.sources or reply.abstained or configured.options.upload:
        yield DoctorFinding("ok", detail)
    else:
        yield DoctorFinding(
            "warning", detail, "Check that it has the corpus, and the reply's mapping."
        )


def _version(deployment: Deployment, target: Target[Any]) -> Iterator[DoctorFinding]:
    if deployment.version:
        said, commit = deployment.version.read().commit, target.context.commit
        detail = f"The version endpoint reports {withhold(said)}"
        if names_commit(said, commit):
            yield DoctorFinding("ok", f"{detail}.")
        else:
            remedy = "A run would wait for it. Deploy it, or name the deployed one with --commit."
            yield DoctorFinding("warning", f"{detail}, not commit {commit.key[:10]}.", remedy)


def _upload(deployment: Deployment) -> Iterator[DoctorFinding]:
    if upload := deployment.open_upload():
        try:
            greeting = upload.greet()
        except Fault as fault:
            if fault.kind != "unreachable" or deployment.environment is None:
                raise
            yield DoctorFinding(
                "warning", fault.cause, "That is as it should be if the launch starts it."
            )
            return
        untried = "The ingest endpoint has no 'list' or 'status' to try without uploading."
        yield DoctorFinding("ok", greeting) if greeting else DoctorFinding("skipped", untried)


# A check yields its findings, or raises a RagEvalError. Add a line to one of these for a new one.
PROJECT_CHECKS: dict[str, Callable[[Examination], Iterator[DoctorFinding]]] = {
    "configuration": _configuration,
    "store": _store,
    "git": _git,
}
SUITE_CHECKS: dict[str, Callable[[Pipeline], Iterator[DoctorFinding]]] = {
    "inputs": _inputs,
    "models": _models,
    "target": _target,
}


def examine(open_examination: Callable[[], Examination]) -> Iterator[DoctorFinding]:
    """Every check's findings, as they come. A check that fails does not stop the next."""
    label = msgspec.structs.replace
    try:
        examination = open_examination()
    except RagEvalError as error:
        yield label(_broken(error), check="configuration")
        yield from _skipped(*list(PROJECT_CHECKS)[1:], *SUITE_CHECKS)
        return
    with examination:
        for name, check in PROJECT_CHECKS.items():
            yield from (
                label(finding, check=name) for finding in _guarded(partial(check, examination))
            )
        try:
            suites = examination.suites
        except ConfigError:
            yield from _skipped(*SUITE_CHECKS)
            return
        for suite, pipeline in suites.items():
            for name, suite_check in SUITE_CHECKS.items():
                for finding in _guarded(partial(suite_check, pipeline)):
                    yield label(finding, check=name, suite=suite)


def _guarded(check: Callable[[], Iterator[DoctorFinding]]) -> Iterator[DoctorFinding]:
    try:
        for finding in check():
            yield msgspec.structs.replace(finding, detail=reveal(redact(finding.detail)))
    except RagEvalError as error:
        yield _broken(error)
    except Exception as error:
        detail = redact(f"Unexpected {type(error).__name__}: {error}.")
        yield DoctorFinding(
            "broken", detail, "`RAG_EVAL_DEBUG=1 rag-eval run` shows the traceback."
        )


def _broken(error: RagEvalError) -> DoctorFinding:
    return DoctorFinding("broken", reveal(redact(error.cause)), redact(error.remedy))


def _skipped(*checks: str) -> Iterator[DoctorFinding]:
    return (
        DoctorFinding("skipped", "It needs a valid configuration.", check=name) for name in checks
    )


@click.command()
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.output_option
def doctor(config: str | None, output: Path | None, **flags: Any) -> int:
    """Check the configuration, store, git, inputs, models and target, and say how to mend each.

    It asks a live target one question. It launches and uploads nothing, and downloads no model.
    """
    findings = []
    for finding in examine(
        lambda: Examination(load_config(config), RunOptions.from_environment(**flags))
    ):
        findings.append(finding)
        subject = " ".join(filter(None, (finding.suite, finding.check)))
        shared.say(f"{subject}: {finding.detail}", f"{finding.status:<8}", _STYLES[finding.status])
        if finding.remedy:
            shared.say(finding.remedy, " " * 8)
    healthy = all(finding.status != "broken" for finding in findings)
    shared.emit_json({"format": 1, "healthy": healthy, "checks": findings}, output)
    return 0 if healthy else _BROKEN
