"""Has the assessor read the unlabelled results behind a ranking gate that fails."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rag_eval_pipeline.errors import ModelError, RagEvalError
from rag_eval_pipeline.metrics.base import Passage
from rag_eval_pipeline.metrics.ranking import count_relevant
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.attempts.attempts import Pool
from rag_eval_pipeline.stages.deciding.scorer import Scorer
from rag_eval_pipeline.stages.deciding.sides import Contest, Remarks, sides_of
from rag_eval_pipeline.verdict import unlabelled
from rag_eval_pipeline.verdict.comparison import Yardstick
from rag_eval_pipeline.verdict.decide import Decision, Unlabelled
from rag_eval_pipeline.verdict.gates import Gate

# A side's attempts, with the scorer of the suite that they belong to.
Stored = tuple[Scorer, Pool]
# The name of each of a case's results, to its texts on any side.
_Results = dict[str, list[Passage]]
# A page that repeats what people ask looks relevant to every question. So a result that the
# assessor credits for more than this share of them, and more than a few, earns nothing.
_MOST_QUESTIONS, _FEW_QUESTIONS = 0.25, 4


def unlabelled_results(contest: Contest, first: Decision, said: Remarks) -> Unlabelled | None:
    """What `decide` needs to know of them, going by its `first` decision. None if nothing."""
    ranking = [
        (gate, result)
        for gate, result in zip(first.held, first.gates, strict=True)
        if unlabelled.depth_of(gate) and result.verdict in ("fail", "inconclusive")
    ]
    if not ranking:
        return None
    scorer, held, yardstick = contest.scorer, contest.held, first.yardstick
    sides = [(scorer, contest.pool)]
    sides += [(contest.other_suite or scorer, pool) for pool in held.pools]
    found = Unlabelled(_new_documents(sides))
    failing = [
        gate
        for gate, result in ranking
        if result.verdict == "fail" and _could_change(gate, result.failing_cases, sides[0], first)
    ]
    if not failing or scorer.suite.plan.config.unlabelled != "assess":
        return found if found.new_documents else None
    try:
        added = _assessed_labels(failing, yardstick, sides, first, said.warnings)
    except RagEvalError as error:
        said.warnings.append(f"The unlabelled results were not assessed. {error}")
        return found
    cases = [unlabelled.with_labels(case, added.get(case.id, {})) for case in yardstick.cases]
    names = {gate.metric.name for gate in failing if gate.metric}
    # Ranking gates need no other score, and no judge is to be asked again.
    metrics = [metric for metric in yardstick.metrics if metric.name in names]
    labels = replace(yardstick, cases=cases, metrics=metrics)
    # A scorer remembers its scores, which were by today's labels.
    other = contest.other_suite and Scorer(contest.other_suite.attempts)
    anew = replace(contest, scorer=Scorer(scorer.attempts), other_suite=other)
    assessed, binds = sides_of(
        anew, labels, anew.scorer.side(contest.pool, labels), Remarks([], [])
    )
    counts = {id_: len(grades) for id_, grades in added.items()}
    return replace(
        found, assessed=assessed if binds else replace(assessed, anchors=()), added=counts
    )


def _could_change(gate: Gate, failing: Sequence[str], current: Stored, first: Decision) -> bool:
    """Whether a case behind the failure has an unlabelled result whose text can be read."""
    scorer, pool = current
    documents = scorer.context(pool.attempts[0]).documents
    for case in gate.covered(first.yardstick.cases):
        reply, known = first.current.replies.get(case.id), unlabelled.known_grades(case)
        is_behind = case.id in failing or not failing
        top = (
            unlabelled.top_results(case, reply, unlabelled.depth_of(gate) or 0) if is_behind else {}
        )
        sources = (source for name in top.keys() - known.keys() for source in top[name])
        if any(Passage.of(case, source, documents) for source in sources):
            return True
    return False


def _new_documents(sides: Sequence[Stored]) -> set[str]:
    """Empty unless the corpus of both the commit and its baseline is known."""
    corpora = [
        scorer.attempts.replies(attempt).read_documents()
        for scorer, pool in sides[:2]
        for attempt in pool.attempts[:1]
    ]
    match corpora:
        case [now, before] if now and before:
            return now.keys() - before.keys()
    return set()


def _assessed_labels(
    gates: Sequence[Gate],
    yardstick: Yardstick,
    sides: Sequence[Stored],
    decision: Decision,
    warnings: list[str],
) -> dict[str, dict[str, int]]:
    """Case id to the grades of the unlabelled results that the assessor finds relevant."""
    depth = max(unlabelled.depth_of(gate) or 0 for gate in gates)
    covered = {case.id: case for gate in gates for case in gate.covered(yardstick.cases)}
    # A case that ranks alike on every side is no part of a drop, but is part of a level.
    needs_all = any(not rule.measures_drop for gate in gates for rule in gate.rules)
    shown: dict[str, _Results] = {}
    for case in covered.values():
        if count_relevant(case, yardstick.min_grade):
            tops = list(_tops(case, depth, sides, decision))
            differs = len({tuple(top) for top in tops}) > 1
            names = dict.fromkeys(name for top in tops for name in top)
            if (differs or needs_all) and names.keys() - unlabelled.known_grades(case).keys():
                shown[case.id] = {
                    name: [passage for top in tops for passage in top.get(name, ())]
                    for name in names
                }
    values = _values(sides[0], shown, warnings)
    grades = {
        id_: unlabelled.grades_like_labelled(
            {name: max(map(values.__getitem__, own)) for name, own in results.items() if own},
            unlabelled.known_grades(covered[id_]),
            yardstick.min_grade,
        )
        for id_, results in shown.items()
    }
    credited = Counter(name for own in grades.values() for name in own)
    most = max(_FEW_QUESTIONS, _MOST_QUESTIONS * len(covered))
    return {
        id_: {name: grade for name, grade in own.items() if credited[name] <= most}
        for id_, own in grades.items()
    }


def _tops(
    case: Case, depth: int, sides: Sequence[Stored], decision: Decision
) -> Iterator[_Results]:
    """The top results of each reply to the case, on every side and in every repeat."""
    found = [
        (outcome.reply, scorer.context(attempt).documents)
        for scorer, pool in sides
        for attempt in pool.attempts
        for outcome in scorer.attempts.replies(attempt).of([case])[case.id]
    ]
    if decision.baseline and found and len(sides) == 1:
        # A committed baseline has only ids, whose text today's corpus may have.
        found.append((decision.baseline.before.replies.get(case.id), found[0][1]))
    known = unlabelled.known_grades(case)
    for reply, documents in found:
        yield {
            name: [
                passage for source in sources if (passage := Passage.of(case, source, documents))
            ]
            for name, sources in unlabelled.top_results(case, reply, depth).items()
            # A label that names pages has ruled out the document's other pages.
            if name in known or sources[0].id not in case.relevant_pages
        }


def _values(
    current: Stored, shown: dict[str, _Results], warnings: list[str]
) -> dict[Passage, float]:
    """Raises unless every passage got a value: labels for only some could favour one side."""
    scorer, pool = current
    texts = [own for results in shown.values() for own in results.values()]
    passages = list(dict.fromkeys(passage for own in texts for passage in own))
    if unknown := sum(not own for own in texts):
        warnings.append(
            f"The assessor cannot read {unknown:,} of {len(texts):,} results. Have the target "
            "return their text, or give the suite a 'corpus'."
        )
    assessor, questions = (
        scorer.attempts.models.open_assessor(),
        {passage.question for passage in passages},
    )
    doubts = assessor.warnings(list(questions), pool.attempts[0].target)
    warnings += [f"unlabelled: {doubt}" for doubt in doubts]
    values = {}
    for passage, grade in zip(passages, assessor.assess(passages), strict=True):
        if grade.value is None:
            raise ModelError(grade.note)
        values[passage] = grade.value
    return values
