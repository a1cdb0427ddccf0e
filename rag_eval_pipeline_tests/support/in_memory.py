"""A store, a git history and a target in memory, for simulations of thousands of runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Outcome, Reply, Source
from rag_eval_pipeline.stages.suite.plan import TargetPlan
from rag_eval_pipeline.stages.workspace import Archive, Workspace
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.targets.base import Preparation, Target


class MemoryStore(Store):
    def __init__(self):
        self.held = {}

    def put(self, key, content):
        self.held[key] = content

    def put_file(self, key, path):
        self.held[key] = path.read_bytes()

    def get(self, key):
        return self.held.get(key)

    def get_file(self, key, path):
        return key in self.held and path.write_bytes(self.held[key]) >= 0

    def exists(self, key):
        return key in self.held

    def keys(self, folder):
        return sorted(key for key in list(self.held) if key.startswith(f"{folder}/"))

    def delete(self, key):
        self.held.pop(key, None)

    def location(self, key=""):
        return f"memory/{key}"

    link = location


class MemoryArchive(Archive):
    """It has no scratch files."""

    def __init__(self, store):
        super().__init__(store, Path())
        self.held = {}

    def put(self, records, series=None):
        lines = [msgspec.json.encode(record) for record in records]
        self.held[content := hashlib.sha256(b"\n".join(lines)).hexdigest()] = lines
        return content

    def get(self, content, kind):
        return list(map(msgspec.json.Decoder(kind).decode, self.held[content]))

    def format_for(self, *_):
        return 1


class Graph:
    """Answers as `Repository` does, for a history without files."""

    root = Path("/")

    def __init__(self):
        self.tips, self._parents, self.trees = {}, {}, {}

    def commit(self, branch, merging=None, tree=None):
        sha = hashlib.sha1(str(len(self._parents)).encode()).hexdigest()
        self._parents[sha] = list(filter(None, (self.tips.get(branch), merging)))
        self.tips[branch], self.trees[sha] = sha, tree or sha
        return sha

    def ancestry(self, commits):
        held = self.ancestors(*(sha for sha in commits if sha in self._parents))
        return {sha: (self.trees[sha], self._parents[sha]) for sha in held}

    def resolve(self, ref):
        name = "main" if ref == "HEAD" else ref.removeprefix("refs/heads/")
        return ref if ref in self._parents else self.tips.get(name)

    def parents(self, sha):
        return self._parents[sha]

    def first_parents(self, *tips):
        line = [tips[0]]
        while self._parents[line[-1]]:
            line.append(self._parents[line[-1]][0])
        return line

    def merge_base(self, one, other, *_):
        shared = self.ancestors(one) & self.ancestors(other)
        return max(shared, key=list(self._parents).index, default=None)

    def ancestors(self, *commits):
        """With the commits themselves."""
        found, waiting = set(), list(commits)
        while waiting:
            if (sha := waiting.pop()) not in found:
                found.add(sha)
                waiting += self._parents[sha]
        return found

    def nothing(self, *_):
        return None

    remote = is_shallow = is_dirty = export = relative = nothing

    def changed_files(self, *_):
        return []

    refs_at = changed_files

    def subject(self, sha):
        return ""


class ScriptedOptions(Options):
    # Of a commit and a case's number: whether the right document is returned.
    is_right: Callable
    launched: bool = True


class ScriptedTarget(Target):
    options_type = ScriptedOptions

    @classmethod
    def follows_commit(cls, options):
        return options.launched

    def settings(self):
        return {}

    def prepare(self, documents):
        return Preparation(binding="launched" if self.options.launched else "asserted")

    def ask(self, requests, deliver):
        for request in requests:
            number = int(request.case_id[1:])
            found = f"d{number}" if self.options.is_right(self.context.commit.key, number) else "x"
            deliver(Outcome(request, Reply(sources=(Source(found),))))


def scripted(is_right, launched=True):
    options = ScriptedOptions(is_right=is_right, launched=launched)
    return TargetPlan("scripted", ScriptedTarget, options)


def workspace_on(config, options, archive, graph):
    workspace = Workspace(config, options)
    workspace.open_store, workspace.open_archive = lambda: archive.store, lambda: archive
    workspace.repository = graph
    workspace.new_scratch = lambda: config.work_folder
    workspace.work_tree = Commit(graph.tips["main"])
    return workspace
