"""Leads in an agent's steps: a tool that it no longer calls, or newly calls."""

from collections.abc import Iterator

from rag_eval_pipeline.verdict.patterns.leads import Lead, Scene, lopsided


def changed_tools(scene: Scene) -> Iterator[Lead]:
    dropped: dict[str, set[str]] = {}
    added: dict[str, set[str]] = {}
    for compared in scene.cases:
        before, after = compared.before.reply.steps, compared.after.reply.steps
        if before is not None and after is not None:
            old, new = {step.tool for step in before}, {step.tool for step in after}
            for tools, cases in ((old - new, dropped), (new - old, added)):
                for tool in tools:
                    cases.setdefault(tool, set()).add(compared.case.id)
    for kind, verb, cases, reverse in (
        ("tool not called", "no longer call", dropped, added),
        ("tool newly called", "now call", added, dropped),
    ):
        for tool, ids in sorted(cases.items(), key=lambda pair: (-len(pair[1]), pair[0])):
            statement, chance = f"The system {verb}s '{tool}'", lopsided(ids, reverse.get(tool, ()))
            yield Lead(kind, statement, f"{verb} it", ids, chance, len(cases), reached=ids)
