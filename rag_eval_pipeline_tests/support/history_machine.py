"""Draws histories, runs the product's own steps on them in memory, and holds them to a model.

The system is steady, and `confirm` is on. A commit gets its first few cases wrong. The world can
drift, which changes the last few cases for every commit alike.
"""

import random
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from unittest import mock

from rag_eval_pipeline.cli.baseline import record_acceptance
from rag_eval_pipeline.config import Config
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.pipeline import STEPS, Pipeline
from rag_eval_pipeline.stages.results import CasesResult
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.verdict.gates import exit_code
from rag_eval_pipeline_tests.support.history_model import SIZE, STEP, Model, Run
from rag_eval_pipeline_tests.support.in_memory import (
    Graph,
    MemoryArchive,
    MemoryStore,
    scripted,
    workspace_on,
)

GATES = {
    "default": ["default"],
    "strict": [{"metric": "Hit@1", "max_drop": 0.02}],
    "lax": [{"metric": "Hit@1", "max_drop": 0.6}],
}
WATCHED, MOST_WRONG, DRIFTING = ["main", "release"], 4 * STEP, 4
CHANGES = [STEP, -STEP, 0, 1, -2 * STEP]
MOSTLY, EITHER = [True, True, False], [True, False]
# Report files, tables and the dashboard have no part in a verdict.
STAND_INS = {
    "publish.report.publish": lambda *_: {"report.html": ""},
    "publish.report.rebuild_dashboard": id,
    "publish.report.outdated_reports": lambda *_: (),
    "publish.report.summary_markdown": lambda *_: "",
    "publish.report.show_evidence": lambda *_: None,
    "deciding.comparison.find_patterns": lambda *_: [],
    "deciding.comparison.changes_table": lambda *_: None,
    "attempts.asking.Asking._journal": lambda *_: None,
}


# By name: whether the event can happen now, and the choices for each of its arguments.
EVENTS = {}


def event(can_happen=lambda history: True, **choices):
    def listed(method):
        EVENTS[method.__name__] = can_happen, choices
        return method

    return listed


def check_drawn_history(seed, events=10):
    """Returns how many runs it had. A breach is raised with the events that led to it."""
    chance, history, told = random.Random(seed), Histories(), []

    def happen(name, choices):
        chosen = {key: chance.choice(values) for key, values in choices.items()}
        told.append(f"history.{name}(**{chosen})")
        getattr(history, name)(**chosen)

    with history.stack:
        try:
            happen("begin", {"launched": EITHER, "gates": ["default", "strict"], "now": MOSTLY})
            for _ in range(events):
                possible = [name for name, (can_happen, _) in EVENTS.items() if can_happen(history)]
                happen(name := chance.choice(["commit_on_main", *possible]), EVENTS[name][1])
        except AssertionError as breach:
            breach.add_note("\n".join(told))
            raise
    return sum(map(len, history.model.runs.values()))


class Histories:
    def __init__(self):
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        for name, stand_in in STAND_INS.items():
            self.stack.enter_context(mock.patch(f"rag_eval_pipeline.stages.{name}", stand_in))
        self.archive, self.graph, self.model = MemoryArchive(MemoryStore()), Graph(), Model()
        self.gates, self.launched, self.added_cases = "default", True, 0
        self.drift, self.has_drifted = 0, False
        # For the commit of a change: the commit that it starts from.
        self.starts = {}
        # Those that may rightly be blamed though they equal their first parent.
        self.rewriting = set()

    def begin(self, launched, gates, now):
        self.launched, self.gates = launched, gates
        self.maybe_run(self.add("main", 2 * STEP, set()), now)

    def add(self, branch, wrong, past, **how):
        sha = self.graph.commit(branch, **how)
        self.model.wrong[sha], self.model.past[sha] = min(max(wrong, 0), MOST_WRONG), past
        return sha

    def after(self, *commits):
        return set(commits).union(*(self.model.past[sha] for sha in commits))

    def on_top(self, branch, change):
        tip = self.graph.tips[branch]
        return self.add(branch, self.model.wrong[tip] + change, self.after(tip))

    def maybe_run(self, sha, now):
        if now:
            self.evaluate(sha)

    @event(change=CHANGES, now=MOSTLY)
    def commit_on_main(self, change, now):
        self.maybe_run(self.on_top("main", change), now)

    @event(gain=[0, STEP, 2 * STEP])
    def slide_within_the_margin(self, gain):
        """Each step passes, so only the anchor remembers the level before them."""
        self.commit_on_main(-gain, now=True)
        gates, self.gates = self.gates, "lax"
        self.commit_on_main(STEP, now=True)
        self.gates = gates

    @event(change=CHANGES, now=MOSTLY)
    def commit_on_the_release_branch(self, change, now):
        self.graph.tips.setdefault("release", self.graph.tips["main"])
        self.maybe_run(self.on_top("release", change), now)

    @event(change=CHANGES, now=MOSTLY)
    def commit_on_a_feature(self, change, now):
        tips = self.graph.tips
        start = self.starts[tips["feature"]] if "feature" in tips else tips["main"]
        tips.setdefault("feature", start)
        self.starts[sha := self.on_top("feature", change)] = start
        self.maybe_run(sha, now)

    @event(
        lambda self: "feature" in self.graph.tips,
        how=["fast-forward", "merge", "squash"],
        now=MOSTLY,
    )
    def land_the_feature(self, how, now):
        graph, model = self.graph, self.model
        tip, main = graph.tips.pop("feature"), graph.tips["main"]
        is_fresh = self.starts[tip] == main
        if how == "fast-forward" and is_fresh:
            graph.tips["main"] = tip
            return
        merging, tree = tip if how == "merge" else None, graph.trees[tip] if is_fresh else None
        sha = self.add("main", model.wrong[tip], self.after(main), merging=merging, tree=tree)
        if is_fresh:
            model.twin[sha] = tip
        self.maybe_run(sha, now)

    def has_a_tip_to_rewrite(self):
        tip = self.graph.tips["main"]
        shared = (self.graph.tips.get(name) for name in ("feature", "release"))
        is_plain = len(self.graph.parents(tip)) == 1 and tip not in self.rewriting
        is_own = tip not in self.starts and tip not in self.model.twin
        return is_plain and is_own and tip not in self.graph.ancestors(*filter(None, shared))

    def step_back(self):
        """Returns main's tip, and what of it the ledger can know."""
        tip = self.graph.tips["main"]
        self.graph.tips["main"] = self.graph.parents(tip)[0]
        return tip, self.after(tip) if tip in self.model.runs else self.model.past[tip]

    @event(has_a_tip_to_rewrite, change=CHANGES, now=MOSTLY)
    def pull_and_push(self, change, now):
        tip, past = self.step_back()
        local = self.on_top("main", change)
        sha = self.add("main", self.model.wrong[local], past | {local}, merging=tip)
        self.rewriting.add(sha)
        self.maybe_run(sha, now)

    @event(has_a_tip_to_rewrite, rewords=EITHER, change=CHANGES, now=MOSTLY)
    def force_push(self, rewords, change, now):
        (tip, past), wrong = self.step_back(), self.model.wrong
        if rewords:
            self.rewriting.add(
                again := self.add("main", wrong[tip], past, tree=self.graph.trees[tip])
            )
            self.model.twin[again] = tip
            sha = self.on_top("main", change)
        else:
            self.rewriting.add(
                sha := self.add("main", wrong[self.graph.tips["main"]] + change, past)
            )
        self.maybe_run(sha, now)

    @event(first=CHANGES, second=CHANGES, lands=EITHER)
    def queue_two_changes(self, first, second, lands):
        tips, model = self.graph.tips, self.model
        tips["queue"] = tips["main"]
        for change in (first, second):
            start, tips["change"] = tips["queue"], tips["main"]
            own = self.graph.commit("change")
            sha = self.add("queue", model.wrong[start] + change, self.after(start), merging=own)
            self.starts[sha] = start
            self.evaluate(sha)
        tips["main"] = tips["queue"] if lands else tips["main"]

    @event(lambda self: self.launched, cases=[0, 2, DRIFTING])
    def the_world_drifts(self, cases):
        self.drift, self.has_drifted = cases, True

    @event(what=[*GATES, "grow"])
    def change_the_suite(self, what):
        self.gates = what if what in GATES else self.gates
        self.added_cases = 1 if what == "grow" else self.added_cases

    def open_commits(self):
        """Oldest first: those that someone could still run."""
        tips = (self.graph.tips.get(name) for name in (*WATCHED, "feature"))
        lines = {sha for tip in filter(None, tips) for sha in self.graph.first_parents(tip)}
        return [sha for sha in self.model.wrong if sha in lines]

    @event(
        back=range(5),
        how=["again", "again", "outage", "fresh", "rescore"],
        minutes=[0, 10, -10],
    )
    def run_any_commit(self, back, how, minutes):
        sha = self.open_commits()[::-1][: back + 1][-1]
        if how == "rescore" and (sha not in self.model.runs or self.has_drifted):
            how = "again"

        class Skewed(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(minutes=minutes)

        with mock.patch("rag_eval_pipeline.store.documents.datetime", Skewed):
            self.evaluate(sha, how)

    @event(back=range(3))
    def accept_a_commit(self, back):
        sound = [sha for sha in self.open_commits()[::-1] if self.model.is_sound(sha)]
        for sha in sound[back : back + 1]:
            with self.workspace(sha) as workspace:
                pipeline, inputs = self.pipeline(workspace, None)
                attempts = pipeline.scorer(inputs).attempts
                record_acceptance(attempts, attempts.stored(Commit(sha)), "Worth it")
            self.model.accepted.add(sha)

    def workspace(self, sha, **flags):
        suite = {"cases": "c", "target": {"type": "file", "path": ""}, "metrics": ["Hit@1"]}
        suite |= {"gates": GATES[self.gates], "baseline": {"evaluate": self.launched}}
        config = Config.model_validate({"suites": {"s": suite}, "branches": WATCHED})
        options = RunOptions(commit=sha, **flags)
        return workspace_on(config.working_in(self.folder), options, self.archive, self.graph)

    def pipeline(self, workspace, down):
        def is_right(commit, number):
            has_drifted = SIZE - self.drift <= number < SIZE
            return commit != down and not has_drifted and number >= self.model.wrong[commit]

        numbers = range(SIZE + self.added_cases)
        cases = [Case(f"q{n}", f"Question {n}", relevant={f"d{n}": 1}) for n in numbers]
        plan = replace(plan_suites(workspace.config)[0], target=scripted(is_right, self.launched))
        stored = CasesResult(content=workspace.open_archive().put_cases(cases), count=len(cases))
        return Pipeline(workspace, plan.gated_by(plan.gates)), {"cases": stored}

    def evaluate(self, sha, how="again"):
        with self.workspace(sha, rescore=how == "rescore", fresh=how == "fresh") as workspace:
            pipeline, values = self.pipeline(workspace, sha if how == "outage" else None)
            for step in STEPS:
                names = [one.name for one in step.assets if one.needed(pipeline.plan)]
                if any(name not in values for name in names):
                    inputs = {name: values[name] for name in step.inputs if name in values}
                    values |= dict.fromkeys(names, pipeline.run(step, Commit(sha), inputs))
            history = workspace.history("s")
        summary = values["report"].summary
        assert not any(value.trace for value in values.values()), [v.trace for v in values.values()]
        if (code := exit_code(summary.verdict, summary.gates)) == 2:
            assert how == "rescore" and "could not be scored" in summary.errors[0], summary
            return
        run = Run(how != "outage", self.gates != "lax", self.drift)
        self.model.runs.setdefault(sha, []).append(run)
        if sha not in self.model.accepted and how != "rescore":
            self.check_run(sha, run, code, summary)
        self.check_standings(history)

    def watched_commits(self):
        tips = filter(None, map(self.graph.tips.get, WATCHED))
        return {sha for tip in tips for sha in self.graph.first_parents(tip)}

    def check_run(self, sha, run, code, summary):
        model, wrong = self.model, self.model.wrong[sha]
        if sha in self.watched_commits():
            floor, ceiling = model.floor(sha), model.ceiling(sha)
        else:
            start = self.starts[sha]
            is_known = model.is_sound(start) or (self.launched and start not in model.runs)
            floor, ceiling = (model.wrong[start],) * 2 if is_known else (SIZE, -1)
        if run.is_strict and run.is_sound and wrong >= floor + STEP:
            assert code, f"A worse system passed: {summary.gates}"
        if model.is_sound(sha) and wrong <= ceiling:
            assert not code, f"A system that lost nothing failed: {summary.gates}"
        parent = next(iter(self.graph.parents(sha)), None)
        is_alike = parent and model.wrong[parent] == wrong and sha not in self.rewriting
        both = (*model.runs[sha], *model.runs.get(parent, ()))
        if is_alike and all(one.is_sound and one.drift == run.drift for one in both):
            blamed = [gate for gate in summary.gates if gate.since == sha and not gate.unevaluated]
            assert not blamed, f"Its parent's equal broke it: {blamed}"

    def check_standings(self, history):
        """Whatever the order of the runs, a commit stands as git's order would have it."""
        model = self.model
        for sha in self.watched_commits() - model.accepted:
            if model.is_sound(sha):
                has_failed, wrong = history.standings[sha].failed, model.wrong[sha]
                if (
                    all(run.is_strict for run in model.runs[sha])
                    and wrong >= model.floor(sha) + STEP
                ):
                    assert has_failed, "A worse commit stands as passed."
                if wrong <= model.ceiling(sha) and sha not in self.starts:
                    assert not has_failed, "A commit that lost nothing stands as failed."
