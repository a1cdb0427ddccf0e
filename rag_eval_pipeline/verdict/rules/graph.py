"""The rules over a knowledge graph's census: its health, its diff and its golden cases."""

from abc import abstractmethod

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.graph.summary import GraphFacts, GraphSummary, finding_lines
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Rule, Verdict


class GraphRule(Rule):
    reads = "graph"

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        facts = pairing.graph or GraphFacts()
        if facts.summary is None:
            return gate.result(facts.gap_verdict, facts.gap)
        return self.apply_to_census(gate, facts.summary, facts)

    @abstractmethod
    def apply_to_census(self, gate: Gate, graph: GraphSummary, facts: GraphFacts) -> GateResult: ...


class GraphHealth(GraphRule):
    def apply_to_census(self, gate: Gate, graph: GraphSummary, facts: GraphFacts) -> GateResult:
        if graph.failures:
            failed = ", ".join(dict.fromkeys(failure.gate for failure in graph.failures))
            return gate.result("fail", f"It fails {failed}. {graph.failures[0]}")
        if len(graph.tenants) == 1 and (found := graph.tenants[0].findings):
            return gate.result("pass", next(finding_lines(found)))
        nodes = counted(sum(tenant.nodes for tenant in graph.tenants), "node")
        relations = counted(sum(tenant.relations for tenant in graph.tenants), "relation")
        return gate.result("pass", f"No fault in {nodes} and {relations}.")


class GraphChange(GraphRule):
    measures_drop = True

    def apply_to_census(self, gate: Gate, graph: GraphSummary, facts: GraphFacts) -> GateResult:
        if graph.diff and (failures := graph.diff.failures):
            more = f" And {len(failures) - 3:,} more." * (len(failures) > 3)
            return gate.result("fail", " ".join(failures[:3]) + more, against=facts.against)
        if graph.diff is None or facts.gap:
            return gate.result(facts.gap_verdict, facts.gap, against=facts.against)
        message = f"The graph is within bounds of {graph.diff.against}."
        return gate.result("pass", message, against=facts.against)


class GraphCases(GraphRule):
    def apply_to_census(self, gate: Gate, graph: GraphSummary, facts: GraphFacts) -> GateResult:
        if (golden := graph.golden) is None:
            message = "The stored census did not run these cases; take a new one."
            return gate.result("error", message)
        failing = [failure.name for failure in golden.failures]
        message = f"{golden.passed:,} of {golden.total:,} cases pass against {golden.against}."
        if failing:
            message += f" Failing: {some_of(failing)}."
        verdict: Verdict = "error" if golden.errors else "fail" if failing else "pass"
        return gate.result(verdict, message, cases=golden.total, failing_cases=failing)
