"""The steps that reach the target: giving it the corpus, and asking it."""

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.stages.attempts.attempts import Attempts
from rag_eval_pipeline.stages.results import MappingResult, RepliesResult
from rag_eval_pipeline.stages.tables import mapping_table


def map_uploads(attempts: Attempts, commit: Commit) -> MappingResult:
    """Start the commit's system, give it the corpus, and learn its ids."""
    if attempts.workspace.options.rescore:
        attempt = attempts.to_rescore(commit)
        return MappingResult(corpus=attempt.corpus, binding=attempt.binding, index=attempt.index)
    system = attempts.check(commit)
    prepared, exports = system.prepare(), {}
    for name, content in prepared.exports.items():
        key = f"exports/{attempts.suite.plan.name}/{name}"
        attempts.store.put(key, content)
        exports[name] = attempts.store.location(key)
    held = [document.id for document in system.read_documents() or ()]
    return MappingResult(
        corpus=system.read_corpus(),
        binding=prepared.binding,
        index=prepared.index,
        counts={"documents": len(held), **prepared.counts},
        exports=exports,
        table=mapping_table({id_: id_ for id_ in held} if prepared.ids is None else prepared.ids),
    )


def ask_target(attempts: Attempts, commit: Commit) -> RepliesResult:
    rescored = attempts.workspace.options.rescore
    try:
        attempt = attempts.to_rescore(commit) if rescored else attempts.ask(commit)
    finally:
        # Scoring may take a while, and needs the memory more than the target does.
        attempts.release(commit)
    return RepliesResult(attempt=attempt, rescored=rescored, warnings=list(attempt.warnings))
