"""Plants regressions in the built-in system, and counts how often the report names the right one.

    python -m benchmarks.patterns [--trials 40] [--no-commits] [--nfcorpus]

Commits   Six regressions are committed to a copy of the bundled suite, each on its own branch, and
          go through `rag-eval run`. The first pattern of the summary must be the planted one.
Noisy     The same six, in this process, with noise on both sides: each retrieval score is
          multiplied by a log-normal factor (sigma 0.15), and each question has its own refusal
          threshold (sigma 0.1). Each trial draws the noise and the cases anew. In the "index
          only" rows the damage is to the system's index, and the corpus does not show it.
Harmless  The same noise, alone or with a change that costs nothing on average.

Exits 1 if fewer than five commits are named rightly, or a harmless row is named more than 5% of
the time. --nfcorpus repeats the trials on nfcorpus, which has no tags, folders or answers.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import replace

from benchmarks.measuring import BIN, report
from benchmarks.verdict_simulation import LOCAL_COPY
from rag_eval_pipeline.config import GateConfig, bundled_config_path, load_config
from rag_eval_pipeline.metrics.base import ScoringContext
from rag_eval_pipeline.metrics.scoring import score_cases
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Document, Outcome, Reply, Request
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.targets.reference.options import ReferenceOptions
from rag_eval_pipeline.targets.reference.reader import Reader
from rag_eval_pipeline.targets.reference.retriever import Retriever
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import decide
from rag_eval_pipeline.verdict.patterns.search import find_patterns
from rag_eval_pipeline.verdict.rules.table import make_gate

SUPPORT = bundled_config_path().parent / "support"
METRICS = ["nDCG@10", "Recall@10", "MRR", "retrieval_coverage", "token_f1", "abstention"]
GATED = ["nDCG@10", "abstention"]
USUAL = {"chunk_size": 400, "k": 10, "min_evidence": 0.4}
SCORE_NOISE, REFUSAL_NOISE = 0.15, 0.1
LEAST_NAMED, MOST_FALSE = 5, 0.05


def truncated(corpus, cases):
    return [replace(one, text=one.text[:250]) for one in corpus]


def without_a_folder(corpus, cases):
    """Where there are no folders, the ids that end in 1 or 2 stand for one."""
    return [one for one in corpus if not one.id.startswith("restore/") and one.id[-1] not in "12"]


def with_spam(corpus, cases):
    """A page that repeats what people ask, and answers none of it."""
    asked = "\n\n".join(f"{case.question} {case.question}" for case in cases)
    return [*corpus, Document("popular-searches", asked, "Popular searches")]


def with_footers(corpus, cases):
    return [replace(one, text=f"{one.text}\n\nLast reviewed in spring.") for one in corpus]


def with_other_topics(corpus, cases):
    text = "Owls hunt voles at night, and how long they fly depends on the weather."
    return [*corpus, *(Document(f"owls/{n}", text, "Owls") for n in range(10))]


def without_unlabelled(corpus, cases):
    labelled = {id_ for case in cases for id_ in case.relevant}
    unlabelled = [one.id for one in corpus if one.id not in labelled][:5]
    return [one for one in corpus if one.id not in unlabelled]


# Each has its settings, its change to the corpus, and the kinds of pattern that are right for it.
REGRESSIONS = {
    "truncated documents": ({}, truncated, {"only the start"}),
    "a dropped folder": ({}, without_a_folder, {"documents left", "documents not returned"}),
    "a lower k": ({"k": 1}, None, {"fewer passages"}),
    "tiny chunks": ({"chunk_size": 40}, None, {"shorter passages", "cut evidence"}),
    "one spam document": ({}, with_spam, {"crowding document"}),
    "a stricter refusal": ({"min_evidence": 0.8}, None, {"newly refused"}),
}
HARMLESS = {
    "noise alone": ({}, None),
    "a footer on every document": ({}, with_footers),
    "documents on other topics": ({}, with_other_topics),
    "unlabelled documents deleted": ({}, without_unlabelled),
    "a higher k": ({"k": 12}, None),
    "chunks of 380 characters": ({"chunk_size": 380}, None),
}


def load(folder, **suite):
    suite = suite | {"target": {"type": "reference"}, "metrics": ["nDCG@10"]}
    (folder / "rag-eval.yaml").write_text(yaml.safe_dump({"suites": {"s": suite}}))
    with Evaluation(load_config(folder)) as evaluation:
        loaded = evaluation.suites["s"].scorer()
        return list(loaded.archive.documents(loaded.suite.corpus)), list(loaded.suite.cases)


def run_commit(folder, settings, corpus):
    """Commit that system, and return what `rag-eval run` says of it."""
    settings = USUAL | settings
    target = {"type": "reference", "chunk_size": settings["chunk_size"]}
    suite = {
        "corpus": "corpus.jsonl",
        "cases": "cases.yaml",
        "k": settings["k"],
        "target": target | {"reader": {"min_evidence": settings["min_evidence"]}},
        # A cut-off may not be deeper than k.
        "metrics": ["MRR", "MAP", "retrieval_coverage", "token_f1", "abstention"],
        "gates": [{"metric": name, "max_drop": 0.02} for name in ("MAP", "abstention")],
    }
    (folder / "rag-eval.yaml").write_text(yaml.safe_dump({"suites": {"s": suite}}))
    (folder / "corpus.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(corpus))
    git(folder, "add", "rag-eval.yaml", "corpus.jsonl", "cases.yaml")
    git(folder, "commit", "--message", "Change the system")
    command = [BIN / "rag-eval", "run", "--allow-no-baseline"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["suites"]["s"]


def git(folder, *arguments):
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def named_in_commits(folder, corpus, cases):
    shutil.copy(SUPPORT / "cases.yaml", folder)
    git(folder, "init", "--initial-branch=main")
    run_commit(folder, {}, corpus)
    right = 0
    for number, (name, (settings, change, kinds)) in enumerate(REGRESSIONS.items()):
        git(folder, "checkout", "-b", f"change-{number}", "main")
        summary = run_commit(folder, settings, change(corpus, cases) if change else corpus)
        top = next(iter(summary["patterns"]), {"kind": "", "statement": "Nothing.", "support": ""})
        right += top["kind"] in kinds
        print(f"{name} ({summary['verdict']}): {top['statement']} {top['support']}", flush=True)
    return right


class NoisySystem:
    def __init__(self, corpus, cases, settings=None, change=None):
        self.settings = USUAL | (settings or {})
        indexed = change(corpus, cases) if change else corpus
        self.corpus = {one.id: one for one in indexed}
        options = ReferenceOptions(
            chunk_size=self.settings["chunk_size"], reader={"min_evidence": 0}
        )
        retriever = Retriever(indexed, options)
        answered = any(case.answers for case in cases if case.answer_origin == "given")
        self.reader = Reader(indexed, options.reader) if answered else None
        self.found = {
            one.id: retriever.search(one.question, 25, history=one.history) for one in cases
        }

    def reply(self, case, chance):
        found = self.found[case.id]
        jittered = sorted(found, key=lambda one: -one.score * chance.lognormvariate(0, SCORE_NOISE))
        sources, documents = [], set()
        while jittered and len(documents) < self.settings["k"]:
            sources.append(jittered.pop(0))
            documents.add(sources[-1].id)
        if self.reader is None:
            return Reply(sources=tuple(sources))
        reply = self.reader.read(case.question, sources, history=case.history)
        if reply.metadata["evidence"] < chance.gauss(self.settings["min_evidence"], REFUSAL_NOISE):
            return replace(reply, answer="", abstained=True, citations=())
        return reply

    def side(self, yardstick, chance):
        cases, context = yardstick.cases, ScoringContext()
        replies = {case.id: self.reply(case, chance) for case in cases}
        outcomes = {case.id: [Outcome(Request.of(case), replies[case.id])] for case in cases}
        scores = {
            metric.name: {one.case_id: one for one in score_cases(metric, cases, outcomes, context)}
            for metric in yardstick.metrics
        }
        return Side("side", cases, replies, scores)


def first_kinds(usual, changed, cases, size, trials, corpus_shows=True):
    """How often each kind of pattern came first. None stands for no pattern."""
    metrics = {name: make_metric(name) for name in (METRICS if usual.reader else METRICS[:3])}
    gated = [name for name in GATED if name in metrics]
    gates = [make_gate(GateConfig(metric=name, max_drop=0.02), metrics[name]) for name in gated]
    corpora = (lambda: usual.corpus, lambda: (changed if corpus_shows else usual).corpus)
    kinds = Counter()
    for trial in range(trials):
        chance = random.Random(f"{trial} {size} {changed.settings} {len(changed.corpus)}")
        yardstick = Yardstick(chance.sample(cases, size), list(metrics.values()))
        before, after = usual.side(yardstick, chance), changed.side(yardstick, chance)
        decision = decide(gates, yardstick, after, before)
        found = find_patterns(decision.baseline, decision.gates, *corpora)
        kinds[found[0].kind if found else None] += 1
    return kinds


def noisy_trials(corpus, cases, trials):
    """Prints each row, and returns the largest share of a harmless row that was named."""
    usual, sizes, largest = NoisySystem(corpus, cases), (30, min(len(cases), 100)), 0.0
    for name, (settings, change, right) in REGRESSIONS.items():
        changed = NoisySystem(corpus, cases, settings, change)
        if "min_evidence" in settings and not usual.reader:
            continue
        for size, shows in (
            (n, shows) for n in sizes for shows in (True, False)[: 1 + bool(change)]
        ):
            kinds = first_kinds(usual, changed, cases, size, trials, shows)
            wrong = {kind: n for kind, n in kinds.items() if kind and kind not in right}
            named, row = sum(kinds[kind] for kind in right), name + ", index only" * (not shows)
            print(f"{row}, {size} cases: right {named} of {trials}, wrong {wrong or 0}", flush=True)
    for name, (settings, change) in HARMLESS.items():
        changed = NoisySystem(corpus, cases, settings, change)
        rows = (first_kinds(usual, changed, cases, size, 2 * trials) for size in sizes)
        kinds = sum(rows, Counter())
        named = {kind: n for kind, n in kinds.items() if kind}
        largest = max(largest, sum(named.values()) / kinds.total())
        print(f"{name}: named {sum(named.values())} of {kinds.total()} {named or ''}", flush=True)
    return largest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--no-commits", action="store_true", help="only the noisy trials")
    parser.add_argument("--nfcorpus", action="store_true")
    flags, met = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if flags.nfcorpus:
            corpus, cases = load(folder, corpus=str(LOCAL_COPY))
        else:
            files = {"corpus": str(SUPPORT / "corpus.jsonl"), "cases": str(SUPPORT / "cases.yaml")}
            corpus, cases = load(folder, **files)
        if not flags.nfcorpus and not flags.no_commits:
            right = named_in_commits(folder, corpus, cases)
            met.append(report("Commits named rightly", f"{right} of 6", right >= LEAST_NAMED))
    share = noisy_trials(corpus, cases, flags.trials)
    met.append(report("Harmless commits named, worst row", f"{share:.1%}", share <= MOST_FALSE))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
