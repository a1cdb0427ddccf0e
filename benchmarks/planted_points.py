"""Plants faults in CLAPNQ's long answers (Rosenthal et al. 2024), and asks the default gates.

A trial draws 50 questions, whose written answers are both the references and the baseline. The
commit drops a sentence or changes a figure in 10 answers. Or it rewords all 50 by rule, with the
sentences in another order, other words for common ones, figures spelt out and a framing sentence.
"""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from benchmarks import judge_data as data
from rag_eval_pipeline.metrics.base import Measurement
from rag_eval_pipeline.metrics.local_judge.statements import sentences_of
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.reports.case_rows import case_row, earlier_row, point_changes
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import decide
from rag_eval_pipeline.verdict.rules.default import default_gates
from rag_eval_pipeline.verdict.rules.table import sharing_false_alarms

POOL, CASES, BROKEN, TRIALS = 100, 50, 10, 100
METRICS = ("answer_correctness", "answer_outcome", "answer_coverage")
FIGURE = re.compile(r"\b[0-9]+\b")
OTHER_WORDS = dict(
    re.findall(
        r"(\w[\w ]*)=([\w ]+),",
        "also=as well, used=employed, known=recognised, called=named, began=started, main=chief, "
        "large=big, many=numerous, include=comprise, includes=comprises, because=since, but=yet, "
        "often=frequently, usually=normally, made=created, became=turned into, about=around, "
        "first=earliest, later=afterwards, people=persons, part=portion, show=series, film=movie, "
        "song=track, help=aid, important=significant, country=nation, area=region, "
        "different=distinct, during=in the course of, such as=like, however=nevertheless, "
        "located=situated, end=close, 2=two, 3=three, 4=four, 5=five, 10=ten, two=2, "
        "three=3, four=4, five=5, ",
    )
)
OTHER_WORD = re.compile(rf"(?<![\w.,-])(?:{'|'.join(OTHER_WORDS)})(?![\w-]|[.,][0-9])")


def reworded(sentences: list[str]) -> str:
    turned = " ".join(sentences[1:] + sentences[:1])
    return "Here is a short account. " + OTHER_WORD.sub(lambda word: OTHER_WORDS[word[0]], turned)


def planted_points(measure: Callable[..., list[Measurement]]) -> Iterator[tuple[str, float]]:
    draw = random.Random(0)
    written = [(row["input"], row["output"][0]["answer"]) for row in data.records(data.CLAPNQ)]
    long = [(question, text) for question, text in written if len(sentences_of(text)) > 1]
    cases = [Case(str(at), question, (text,)) for at, (question, text) in enumerate(long[-POOL:])]
    # For each kind of commit and each case, the answer and the sentence that was tampered with.
    answers: dict[str, dict[str, tuple[str, str]]] = {}
    for case in cases:
        sentences = sentences_of(text := case.answers[0])
        gone = draw.choice(sentences)
        own = {
            "baseline": (text, ""),
            "rewording": (reworded(sentences), ""),
            "a sentence dropped": (text.replace(gone, ""), gone),
        }
        if figured := [sentence for sentence in sentences if FIGURE.search(sentence)]:
            old = draw.choice(figured)
            new = FIGURE.sub(lambda figure: str(int(figure[0]) + 3), old, count=1)
            own["a figure changed"] = (text.replace(old, new), old)
        for kind, answer in own.items():
            answers.setdefault(kind, {})[case.id] = answer
    by_id, scores = {case.id: case for case in cases}, {}
    for kind, own in answers.items():
        rows = [(by_id[id_].question, by_id[id_].answers, own[id_][0], ()) for id_ in own]
        for name in METRICS:
            for id_, found in zip(own, measure(name, rows), strict=True):
                value = (found.value, (found.value,), found.note, found.detail)
                scores[kind, name, id_] = Score(id_, name, "scored", *value)
    metrics = [make_metric(name) for name in METRICS]
    gates = sharing_false_alarms(default_gates(metrics, listed=False), True, False)

    def side(chosen: Sequence[Case], kinds: dict[str, str]) -> Side:
        kind_of = {case.id: kinds.get(case.id, "baseline") for case in chosen}
        replies = {id_: Reply(answers[kind][id_][0]) for id_, kind in kind_of.items()}
        columns = {n: {i: scores[kind, n, i] for i, kind in kind_of.items()} for n in METRICS}
        return Side("side", chosen, replies, columns)

    def is_named(kind: str, case: Case) -> bool:
        row = case_row(case, (), [(m, scores[kind, m.name, case.id]) for m in metrics], 1)
        row.before = earlier_row(case, side([case], {}), Yardstick([case], metrics), None)
        words = set(re.findall(r"\w+", answers[kind][case.id][1]))
        named = (set(re.findall(r"\w+", change.point)) for change in point_changes(row))
        return any(point <= words or words <= point for point in named)

    for kind in ("a sentence dropped", "a figure changed", "rewording"):
        failed = []
        for _ in range(TRIALS):
            changed = draw.sample(sorted(answers[kind]), CASES if kind == "rewording" else BROKEN)
            others = draw.sample(sorted(set(by_id) - set(changed)), CASES - len(changed))
            chosen = [by_id[id_] for id_ in changed + others]
            sides = side(chosen, dict.fromkeys(changed, kind)), side(chosen, {})
            failed.append(decide(gates, Yardstick(chosen, metrics), *sides).verdict == "fail")
        yield f"{kind}, commits failed", fmean(failed)
        if kind != "rewording":
            yield f"{kind}, point named", fmean(is_named(kind, by_id[id_]) for id_ in answers[kind])
