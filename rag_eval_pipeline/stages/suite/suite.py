"""A suite as one run sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.inputs.id_map import Translate, build_id_map
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.metrics.scoring import as_if_written
from rag_eval_pipeline.metrics.table import default_metrics, make_metric
from rag_eval_pipeline.records import Case, has_written_checks
from rag_eval_pipeline.stages.suite.plan import SuitePlan, checks_layer
from rag_eval_pipeline.stages.workspace import Archive
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.rules.checks import with_default_gate
from rag_eval_pipeline.verdict.rules.default import WHOLE_LIST, default_gates
from rag_eval_pipeline.verdict.rules.golden_set import every_case_gate

_DEFAULT_K = 10


@dataclass(frozen=True)
class Suite:
    """The plan, with the corpus and the cases that the assets hold."""

    plan: SuitePlan
    # Hashes in the store: of the corpus, and of `cases`.
    corpus: str | None
    content: str
    cases: Sequence[Case]
    # Only some of the golden set is tried.
    limited: bool
    # From the ids that the target returns to the corpus's.
    id_map: Translate
    # The metrics that the labels call for, and those that the configuration names.
    metrics: Sequence[Metric[Any]]

    @property
    def gates(self) -> list[Gate]:
        return self.gates_with(())

    def gates_with(self, metrics: Sequence[Metric[Any]]) -> list[Gate]:
        """The plan's gates, the gate that checks bring, and the default gates.

        `metrics` may add to the suite's own, as when reference answers have been written.
        """
        plan, every = self.plan, {metric.name: metric for metric in (*self.metrics, *metrics)}
        gates = with_default_gate(plan.gates, self.metrics)
        if plan.has_default_gates:
            taken = {gate.name for gate in gates}
            defaults = default_gates(list(every.values()), listed=plan.config.metrics is not None)
            gates += [gate for gate in defaults if gate.name not in taken]
        return plan.together([*gates, *[every_case_gate()] * plan.holds_every_case])

    @property
    def can_block(self) -> bool:
        return any(gate.blocking for gate in self.gates)

    @property
    def k(self) -> int:
        """How many results to ask for. Raises if a metric looks deeper."""
        deepest = max(self.metrics, key=lambda metric: metric.depth or 0, default=None)
        depth = deepest.depth if deepest else None
        k = self.plan.config.k or depth or _DEFAULT_K
        if deepest and depth and depth > k and not self.plan.recorded:
            raise ConfigError(
                f"suites.{self.plan.entry}: {deepest.name} looks deeper than k, which is {k}.",
                f"Set k to {depth} or leave it out, or list metrics with a lower cut-off.",
            )
        # The result that is the question itself is left out, and would leave the last rank empty.
        return k + any(case.own_document is not None for case in self.cases)


def load_suite(
    archive: Archive, plan: SuitePlan, corpus: str | None, content: str, *, limited: bool
) -> Suite:
    """From the hashes of its corpus and cases. A suite that only checks a graph has neither."""
    cases = archive.cases(content) if content else []
    id_map = build_id_map(plan.config.id_map, "returned", plan.folder)
    return Suite(plan, corpus, content, cases, limited, id_map, metrics_for(plan, cases))


def metrics_for(plan: SuitePlan, cases: Sequence[Case]) -> list[Metric[Any]]:
    """The metrics that the suite names and, without a `metrics` list, all that its labels need.

    Checks are run whatever the list says.
    """
    meant = [as_if_written(case) for case in cases]
    defaults = default_metrics(meant, plan.config.k) if plan.config.metrics is None else []
    if plan.has_default_gates and any(metric.family == "retrieval" for metric in defaults):
        defaults.append(whole := make_metric(WHOLE_LIST))
        # Few lists are long enough to hold every relevant document, so it fails no case.
        whole.is_named, whole.advisory = False, True
    if any(case.checks for case in cases):
        defaults.append(make_metric(CHECKS))
        defaults[-1].layer = checks_layer(plan.config, plan.metrics)
        defaults[-1].is_named = has_written_checks(cases)
    return list(({metric.name: metric for metric in defaults} | dict(plan.metrics)).values())
