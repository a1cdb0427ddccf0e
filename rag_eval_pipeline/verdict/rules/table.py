"""The table of rules, and the gates that a configuration makes of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.graph.options import GraphOptions
from rag_eval_pipeline.graph.summary import DIFF, EVAL, HEALTH
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.verdict.gates import Gate, Rule
from rag_eval_pipeline.verdict.rules.changes import MaxDrop, MaxWorse
from rag_eval_pipeline.verdict.rules.golden_set import Exact, MaxRemoved
from rag_eval_pipeline.verdict.rules.graph import GraphCases, GraphChange, GraphHealth
from rag_eval_pipeline.verdict.rules.limits import Limits

RULES: tuple[Rule, ...] = (Limits(), MaxRemoved(), MaxDrop(), MaxWorse())


def make_gate(config: GateConfig, metric: Metric[Any] | None = None) -> Gate:
    rules = tuple(rule for rule in RULES if config.limits.keys() & set(rule.keys))
    return Gate(config, rules, metric)


def implied_gates(exact_baseline: bool, graph: GraphOptions | None) -> list[Gate]:
    """The gates that other keys than `gates` turn on."""
    wanted = (
        ("exact baseline", Exact(), exact_baseline),
        (HEALTH, GraphHealth(), graph),
        (DIFF, GraphChange(), graph and graph.diff),
        (EVAL, GraphCases(), graph and graph.cases),
    )
    return [Gate(GateConfig.model_construct(name=name), (rule,)) for name, rule, on in wanted if on]


def sharing_false_alarms(
    gates: Sequence[Gate], confirm: bool = False, can_ask_again: bool = False
) -> list[Gate]:
    """The gates, each knowing whether it confirms, and how many blocking ones make a test."""
    marked = []
    for gate in gates:
        # Times move together within a run, so asking again would confirm a busy minute.
        fits = can_ask_again and gate.blocking and any(rule.measures_drop for rule in gate.rules)
        fits = fits and gate.metric is not None and gate.metric.family != "speed"
        # One leak is enough, however many clean replies follow it.
        fits = fits and gate.metric is not None and not gate.metric.worst_reply_counts
        marked.append(replace(gate, confirms=fits and confirm, could_confirm=fits and not confirm))
    tests = sum(
        gate.confirms or (gate.blocking and any(rule.is_tested for rule in gate.rules))
        for gate in marked
    )
    return [replace(gate, tests=max(tests, 1)) for gate in marked]
