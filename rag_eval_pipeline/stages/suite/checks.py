"""From what a suite and its cases say must hold, to the checks that are run."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence, Set

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.config import ChecksConfig
from rag_eval_pipeline.errors import ConfigError, InputError, counted, some_of
from rag_eval_pipeline.inputs.filters import conditions
from rag_eval_pipeline.inputs.golden.build import GoldenSet
from rag_eval_pipeline.inputs.golden.case_checks import wanted_call
from rag_eval_pipeline.inputs.golden.promptfoo import SKIPPED, why_not_run
from rag_eval_pipeline.inputs.id_map import build_id_map
from rag_eval_pipeline.inputs.labels import is_pattern, match_names
from rag_eval_pipeline.inputs.patterns import schema_validator, valid_pattern
from rag_eval_pipeline.inputs.problems import Unreadable
from rag_eval_pipeline.metrics.checks.assertions import members, metric_of, with_members
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.metrics.judged import RUBRIC
from rag_eval_pipeline.metrics.model_judge import ModelJudge
from rag_eval_pipeline.records import FILTER, LISTED_CHECKS, ON_CALLS, SINGLE_CHECKS, Case, Check
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.workspace import Archive


def with_checks(
    archive: Archive, plan: SuitePlan, cases: Sequence[Case], corpus: str | None
) -> tuple[list[Case], list[str]]:
    """The cases with `checks` filled in, and warnings. Raises for a check that cannot look."""
    shared = _valid(plan)
    names = dict.fromkeys([*shared.forbidden, *(id_ for case in cases for id_ in case.forbidden)])
    ids = _forbidden_ids(archive, plan, list(names), corpus) if names else {}

    def checks_of(owner: Case | ChecksConfig) -> Iterator[Check]:
        for kind in LISTED_CHECKS:
            for value in getattr(owner, kind):
                named = ids[value] if kind == "forbidden" else ()
                yield Check(kind, value, ids=named, only_answer=shared.look_in == "answer")
        for kind in SINGLE_CHECKS:
            if (value := getattr(owner, kind)) is not None:
                yield Check(kind, value)

    # A filter that is not sent cannot be kept to.
    excused = {*shared.skip, *getattr(plan.target and plan.target.options, "ignore", ())}
    for_all, checked = list(checks_of(shared)), []
    for case in cases:
        own = [*checks_of(case), *_without(case.assertions, shared.skip)]
        own += _filter_checks(case, excused)
        checks = (*own, *(check for check in for_all if check not in own))
        checked.append(replace(case, checks=checks) if checks else case)
    return checked, [*_ungated(plan, checked), *([] if corpus else _unverified(ids, cases))]


def _filter_checks(case: Case, excused: Set[str]) -> Iterator[Check]:
    for name, wanted in conditions(case.filters):
        if excused.isdisjoint(("filters", f"filters.{name}")):
            yield Check(FILTER, {name: wanted})


def skipped_assertions(models: SuiteModels, plan: SuitePlan, golden: GoldenSet) -> list[str]:
    """A warning of those that `checks.skip` names. Raises for any other that cannot be run."""
    skip = plan.config.checks.skip
    kinds = Counter(check.type for case in golden.cases for check in with_members(case.assertions))
    obstacles: dict[str, str] = {}
    for unrun in golden.unrun:
        if unrun.obstacle not in skip and not _is_skipped(unrun.kind, skip):
            obstacles.setdefault(unrun.obstacle, f"{unrun.place}: {why_not_run(unrun)}.")
    for kind in kinds:
        try:
            if (metric := metric_of(kind)) and not _is_skipped(kind, skip):
                metric.check()
                models.check([metric])
        except ConfigError as error:
            obstacles[kind] = f"'{kind}': {error}"
    if obstacles:
        raise InputError(
            "Some assertions cannot be run:" + "".join(f"\n  {why}" for why in obstacles.values()),
            "To go on without them, put this in the suite:\n"
            f"checks: {{skip: {json.dumps([*skip, *sorted(obstacles)], ensure_ascii=False)}}}",
        )
    left_out = Counter(unrun.kind for unrun in golden.unrun)
    left_out.update({kind: count for kind, count in kinds.items() if _is_skipped(kind, skip)})
    listed = ", ".join(f"{count:,} '{kind}'" for kind, count in left_out.items())
    return [f"Assertions that are not run, as 'checks.skip' says: {listed}."] * bool(listed)


def _is_skipped(kind: str, skip: Sequence[str]) -> bool:
    return kind in skip or kind.removeprefix("not-") in skip


def _without(checks: Sequence[Check], skip: Sequence[str]) -> Iterator[Check]:
    """Within a set, a skipped assertion keeps its weight and counts as holding."""
    for check in checks:
        inner = [
            next(_without([member], skip), Check(SKIPPED, weight=member.weight))
            for member in members(check)
        ]
        if not _is_skipped(check.type, skip):
            value = msgspec.json.decode(msgspec.json.encode(inner)) if inner else check.value
            yield replace(check, value=value)


def with_gradable_rubrics(
    models: SuiteModels, plan: SuitePlan, cases: list[Case]
) -> tuple[list[Case], list[str]]:
    """Rubrics that nothing will grade become metadata, with a warning."""
    count = sum(bool(case.rubric) for case in cases)
    if not count or RUBRIC in plan.metrics:
        return cases, []
    if plan.config.metrics is not None:
        remedy = f"Add '{RUBRIC}' to the suite's 'metrics'."
    elif not isinstance(models.open_judge(), ModelJudge):
        remedy = "That needs a language model: set 'llm' or 'judge', or pass --provider."
    else:
        return cases, []
    kept = [
        replace(case, rubric="", metadata=case.metadata | {RUBRIC: case.rubric})
        if case.rubric
        else case
        for case in cases
    ]
    return kept, [f"The rubric of {counted(count, 'case')} is not run. {remedy}"]


def _valid(plan: SuitePlan) -> ChecksConfig:
    shared = plan.config.checks
    try:
        if shared.json_schema is not None:
            schema_validator(shared.json_schema)
        kinds = ("must_match", "must_not_match")
        patterns = {kind: list(map(valid_pattern, getattr(shared, kind))) for kind in kinds}
        calls = {kind: list(map(wanted_call, getattr(shared, kind))) for kind in ON_CALLS}
    except Unreadable as error:
        raise ConfigError(
            f"suites.{plan.entry}.checks: {error}.", "Correct it and run again."
        ) from None
    return shared.model_copy(update={**patterns, **calls})


def _forbidden_ids(
    archive: Archive, plan: SuitePlan, names: Sequence[str], corpus: str | None
) -> dict[str, tuple[str, ...]]:
    """For each name, the ids that it stands for. One that fits several documents forbids all."""
    folder, rules = plan.folder, plan.config.id_map
    # A forbidden id may be written as the labels are, or as the target returns it.
    maps = [build_id_map(rules, "labels", folder), build_id_map(rules, "returned", folder)]
    known = archive.document_ids(corpus) if corpus else set()
    forms = {
        name: [name] if name in known else list(dict.fromkeys([name, *(to(name) for to in maps)]))
        for name in names
    }
    if not corpus:
        return {name: tuple(filter(None, own)) for name, own in forms.items()}
    fits = match_names({form for own in forms.values() for form in own}, archive.documents(corpus))
    ids = {
        name: tuple(sorted({i for form in own for i in fits[form]})) for name, own in forms.items()
    }
    if unknown := [name for name in names if not ids[name]]:
        raise InputError(
            f"No document of the corpus is named by the forbidden {some_of(unknown)}, so that "
            f"check could never fail. The corpus has ids such as {some_of(sorted(known)[:2])}.",
            "Correct the id, set 'id_map', or add the document to the corpus. To forbid words, "
            "use 'must_not_contain'.",
        )
    return ids


def _unverified(ids: dict[str, tuple[str, ...]], cases: Sequence[Case]) -> Iterator[str]:
    """An id that some label has too is at least spelt as the golden set spells it."""
    labelled = {id_ for case in cases for id_ in case.relevant} if ids else set()
    if unseen := [name for name, forms in ids.items() if labelled.isdisjoint(forms)]:
        kind = "pattern" if all(map(is_pattern, unseen)) else "id"
        yield (
            f"Without a 'corpus', nothing shows that the forbidden {some_of(unseen)} is spelt as "
            f"the target spells it. A wrong {kind} would always pass."
        )


def _ungated(plan: SuitePlan, cases: Sequence[Case]) -> Iterator[str]:
    gates = [gate for gate in plan.gates if gate.metric and gate.metric.name == CHECKS]
    covered = {case.id for gate in gates for case in gate.covered(cases)}
    if gates and (left := [case.id for case in cases if case.checks and case.id not in covered]):
        yield (
            f"The gates on 'checks' leave out {counted(len(left), 'case')} with checks, so a "
            f"broken one there fails nothing: {some_of(left)}."
        )
