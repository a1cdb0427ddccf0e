"""A suite's configuration, checked and turned into objects. Nothing is read or contacted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rag_eval_pipeline.config import Config, SuiteConfig
from rag_eval_pipeline.errors import ConfigError, suggest
from rag_eval_pipeline.graph.options import GraphOptions
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.corpus import CorpusOptions
from rag_eval_pipeline.metrics.base import Layer, Metric
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.metrics.table import COMPANIONS, make_metric
from rag_eval_pipeline.options import Options, parse_options
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.targets.base import Target
from rag_eval_pipeline.targets.table import TARGETS
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.rules.table import implied_gates, make_gate, sharing_false_alarms


@dataclass(frozen=True)
class TargetPlan:
    type_name: str
    kind: type[Target[Any]]
    options: Options


@dataclass(frozen=True)
class SuitePlan:
    name: str
    # Its key under `suites`, and which part of its target it stands for, such as one MCP tool.
    entry: str
    part: str
    config: SuiteConfig
    # What the configuration's paths are relative to.
    folder: Path
    corpus: CorpusOptions | None
    cases: CasesOptions | None
    # None in a suite that only checks a graph.
    target: TargetPlan | None
    # The metrics that the configuration names, under `metrics` or in a gate.
    metrics: Mapping[str, Metric[Any]]
    gates: Sequence[Gate]
    graph: GraphOptions | None = None
    # Its key under `variants`; empty for the suite's own target.
    variant: str = ""
    # `evaluate` asks this of a suite that nothing else could fail.
    holds_every_case: bool = False

    @property
    def top_k(self) -> int | None:
        """A variant's own `k`. A metric that looks deeper sees only that many results."""
        return self.config.variants.get(self.variant, {}).get("k")

    @property
    def recorded(self) -> bool:
        """Whether the replies come from a file, and so cannot be asked for again."""
        return self.target is not None and self.target.kind.recorded

    @property
    def by_case_id(self) -> bool:
        """Whether a reply belongs to a case's id as well as to its wording."""
        target = self.target
        return self.recorded or bool(target and target.kind.sends_case_id(target.options))

    @property
    def follows_commit(self) -> bool:
        """Whether the replies depend on the commit. A deployed system answers alike for any."""
        return self.target is None or self.target.kind.follows_commit(self.target.options)

    @property
    def can_ask_earlier_commits(self) -> bool:
        return self.follows_commit and self.config.baseline.evaluate is not False

    @property
    def can_ask_earlier_commits_today(self) -> bool:
        """Whether `confirm` can learn how an earlier commit answers now, and so see drift."""
        return (
            self.can_ask_earlier_commits and not self.recorded and self.config.confirm is not False
        )

    @property
    def has_default_gates(self) -> bool:
        """Whether the default gates hold. They depend on the labels, so `gates` lists none."""
        return self.target is not None and "default" in self.config.gates

    def together(self, gates: Sequence[Gate]) -> list[Gate]:
        """The gates, each knowing whether it confirms and how many share a false alarm."""
        can_ask_again = self.target is not None and not self.recorded
        return sharing_false_alarms(gates, self.config.confirm is not False, can_ask_again)

    def gated_by(self, gates: Sequence[Gate]) -> "SuitePlan":
        return replace(self, gates=self.together(gates))

    @property
    def repeats(self) -> int:
        return 1 if self.recorded else self.config.repeats

    @property
    def version(self) -> str:
        """A digest of the suite's configuration."""
        return digest(self.config.stated())[:16]

    @property
    def awaiting_baseline(self) -> list[bool]:
        """For each gate that needs the baseline commit, whether to have none is an error in CI."""
        diffed = self.graph and self.graph.diff and not self.graph.baseline
        own = [gate.blocking for gate in self.gates if gate.needs_baseline]
        return own + [True] * bool(diffed) + [False] * self.has_default_gates

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers that are scored: both without `metrics`, as no label has been read yet."""
        if self.target is None:
            return ()
        used = {metric.layer for metric in self.metrics.values()}
        every: tuple[Layer, ...] = ("retrieval", "answer")
        return tuple(layer for layer in every if self.config.metrics is None or layer in used)


def plan_suites(
    config: Config, only: Sequence[str] = (), *, variants: bool = False
) -> list[SuitePlan]:
    """The suites that `only` names, or all. Every variant is checked.

    A variant is an experiment, so it is returned only with `variants`, or if `only` names it.
    """
    plans = [
        plan
        for entry, suite in config.suites.items()
        for plan in _plan(entry, suite, config.folder)
    ]
    groups = Counter(plan.name.replace("-", "_").casefold() for plan in plans)
    if clash := next((group for group, count in groups.items() if count > 1), None):
        raise ConfigError(
            f"Two suites are both called '{clash}', once case and hyphens are set aside.",
            "Rename one of them.",
        )
    known = {name for plan in plans for name in (plan.name, plan.entry)}
    for name in only:
        if name not in known:
            raise ConfigError(f"{config.path} has no suite '{name}'.", suggest(name, known))
    return [
        plan
        for plan in plans
        if plan.name in only
        or ((not only or plan.entry in only) and (variants or not plan.variant))
    ]


def varied_target(target: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `target` block of a variant. One of another `type` inherits nothing."""
    own = {key: value for key, value in changes.items() if key not in ("k", "cost")}
    types = {str(block["type"]).casefold() for block in (target, own) if "type" in block}
    return own if len(types) > 1 else _merged(target, own)


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As a JSON merge patch: mappings merge key by key, null removes, and the rest replaces."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged


def plan_targets(given: Mapping[str, Any], where: str) -> dict[str, TargetPlan]:
    """The systems that a `target` block describes, by part; usually one, named ""."""
    options = dict(given)
    if "type" not in options:
        raise ConfigError(f"{where} needs a 'type'.", "For example: {type: reference}.")
    type_name, kind = TARGETS.load(str(options.pop("type")), where)
    return {
        part: TargetPlan(type_name, kind, parse_options(kind.options_type, block, where))
        for part, block in kind.expand(options).items()
    }


def _plan(entry: str, suite: SuiteConfig, folder: Path) -> Iterator[SuitePlan]:
    where = f"suites.{entry}"
    metrics, gates = _metrics_and_gates(suite, where, folder)
    corpus = None
    if suite.corpus is not None:
        corpus = parse_options(CorpusOptions, suite.corpus, f"{where}.corpus")
    graph = None
    if suite.graph is not None:
        graph = parse_options(GraphOptions, suite.graph, f"{where}.graph")
    gates += implied_gates(suite.baseline.exact, graph)
    for name, count in Counter(gate.name for gate in gates).items():
        if count > 1:
            raise ConfigError(
                f"{where}.gates has two gates called '{name}'.", "Remove one, or give it a 'name'."
            )
    for variant, part, target in _targets(suite, where):
        if target and target.kind.needs_corpus and corpus is None:
            raise ConfigError(
                f"{where}: the {target.type_name} target has nothing to search.",
                "Add a 'corpus' to the suite.",
            )
        name = "-".join(filter(None, (entry, part, variant)))
        cases, own = _cases_options(suite, where), dict(metrics)
        if variant and "cost" in suite.variants[variant]:
            own["cost"] = _priced(suite.variants[variant]["cost"], f"{where}.variants.{variant}")
        plan = SuitePlan(
            name, entry, part, suite, folder, corpus, cases, target, own, (), graph, variant
        )
        yield plan.gated_by(gates)


def _priced(prices: object, where: str) -> Metric[Any]:
    if not isinstance(prices, Mapping):
        raise ConfigError(
            f"{where}.cost should be the variant's prices.",
            "For example: {input_per_million: 0.15, output_per_million: 0.6}.",
        )
    return make_metric({**prices, "name": "cost"}, where)


def _targets(suite: SuiteConfig, where: str) -> Iterator[tuple[str, str, TargetPlan | None]]:
    """Each target, after its variant and its part. The suite's own targets come first."""
    if suite.target is None:
        yield "", "", None
        return
    for part, target in plan_targets(suite.target, f"{where}.target").items():
        yield "", part, target
    for variant, changes in suite.variants.items():
        place = f"{where}.variants.{variant}"
        for part, target in plan_targets(varied_target(suite.target, changes), place).items():
            if "k" in changes and target.kind.recorded:
                raise ConfigError(
                    f"{place}: replies from a file are used whole, so 'k' would change nothing.",
                    "Give the variant the 'path' of a file that was made with that top-k.",
                )
            yield variant, part, target


def _cases_options(suite: SuiteConfig, where: str) -> CasesOptions | None:
    if suite.cases is None:
        if suite.columns:
            raise ConfigError(f"{where}: 'columns' maps a golden set.", "Add 'cases' to the suite.")
        return None
    given: dict[str, Any] = {"source": suite.cases} if isinstance(suite.cases, str) else suite.cases
    if suite.columns:
        given = {**given, "columns": {**suite.columns, **given.get("columns", {})}}
    return parse_options(CasesOptions, given, f"{where}.cases")


def _metrics_and_gates(
    suite: SuiteConfig, where: str, folder: Path
) -> tuple[dict[str, Metric[Any]], list[Gate]]:
    metrics: dict[str, Metric[Any]] = {}
    for entry in suite.metrics or ():
        metric = make_metric(entry, f"{where}.metrics", folder)
        if metrics.setdefault(metric.name, metric).options != metric.options:
            raise ConfigError(
                f"{where}.metrics lists {metric.name} twice, with different options.", "Keep one."
            )
    gates = []
    for config in suite.own_gates:
        listed = {name.casefold(): metric for name, metric in metrics.items()}
        gated = metrics.get(config.metric or "") or listed.get((config.metric or "").casefold())
        if config.metric and gated is None:
            gated = make_metric(config.metric, f"{where}.gates")
        gates.append(make_gate(config, gated and metrics.setdefault(gated.name, gated)))
    for name, companion in COMPANIONS.items():
        if name in metrics and companion not in metrics:
            metrics[companion] = make_metric(companion)
    if CHECKS in metrics:
        metrics[CHECKS].layer = checks_layer(suite, metrics)
    return metrics, gates


def checks_layer(suite: SuiteConfig, metrics: Mapping[str, Metric[Any]]) -> Layer:
    """Checks are scored in a step that the suite has anyway, since any case may bring some."""
    used = {metric.layer for name, metric in metrics.items() if name != CHECKS}
    return "retrieval" if suite.metrics is not None and used == {"retrieval"} else "answer"
