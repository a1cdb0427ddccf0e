"""A graph as one commit has it, and its golden cases."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.golden.cases import read_cases
from rag_eval_pipeline.graph.golden.running import run_cases
from rag_eval_pipeline.graph.options import COMMIT, GraphOptions
from rag_eval_pipeline.graph.sources.loading import LoadedGraph, Places, load_graph
from rag_eval_pipeline.graph.summary import GoldenResults
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.targets.base import TargetContext

_UNUSED_K = 10


def read_graph_at(workspace: Workspace, commit: Commit, options: GraphOptions) -> LoadedGraph:
    """Its warnings name whatever is not known to be the commit's."""
    folder, repository = workspace.config.folder, workspace.repository
    borrowed = []

    def fill(name: str) -> str:
        return name.replace(COMMIT, commit.sha or commit.key)

    def todays(name: str) -> Path:
        return folder / Path(fill(name)).expanduser()

    def commits_own(name: str) -> Path | None:
        path = todays(name)
        if repository is None or commit.sha is None or commit.dirty:
            return path
        if repository.matches_work_tree(commit.sha, path):
            return path
        exported = repository.export(commit.sha, path, workspace.new_scratch())
        return exported or (path if COMMIT in name or commit == workspace.work_tree else None)

    def locate(name: str) -> Path:
        if (path := commits_own(name)) is None:
            borrowed.append(name)
        return path or todays(name)

    def locate_if_held(name: str) -> Path | None:
        path = commits_own(name)
        return path if path and path.is_file() else None

    loaded = load_graph(options, Places(folder, fill, locate, locate_if_held))
    short = commit.key[:10]
    if borrowed:
        loaded.warnings.append(
            f"Commit {short} does not hold {' and '.join(borrowed)}. Today's files were read, so "
            "this graph may not be that commit's."
        )
    unbound = options.source.falkordb is not None and COMMIT not in options.source.falkordb
    if commit.sha and unbound:
        loaded.warnings.append(
            f"The live graph was read as it is now, and is not known to be commit {short}'s. "
            f"To tie it to one, build a graph for each commit and put {COMMIT} in its name."
        )
    elsewhere = workspace.work_tree.sha not in (None, commit.sha)
    return replace(loaded, borrowed=elsewhere and (unbound or bool(borrowed)))


def golden_runner(
    workspace: Workspace, suite: str, commit: Commit, options: GraphOptions, cases: str
) -> Callable[[LoadedGraph], GoldenResults]:
    """Checks the cases, which are today's, before any graph is read."""
    folder = workspace.config.folder
    listed = read_cases(folder / Path(cases).expanduser())

    def context() -> TargetContext:
        return TargetContext(
            suite=f"{suite}-graph",
            commit=commit,
            repository=workspace.repository,
            folder=folder,
            scratch=workspace.new_scratch(),
            k=_UNUSED_K,
            store=workspace.open_store(),
            progress=workspace.progress,
        )

    searches = {}
    if options.search:
        from rag_eval_pipeline.graph.golden.through_target import target_searches

        searches = target_searches(options.search, options.graph_schema.key_property, context)
    return lambda loaded: run_cases(listed, loaded.tenants, searches)
