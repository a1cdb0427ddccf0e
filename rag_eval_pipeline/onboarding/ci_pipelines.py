"""The CI pipelines that `rag-eval init` writes."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from rag_eval_pipeline.config import CONFIG_NAME, Config, load_config
from rag_eval_pipeline.errors import ConfigError, some_of
from rag_eval_pipeline.git import GitError, Repository
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.inputs.cells import as_list
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.libraries import INSTALLER
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.onboarding.ci_needs import find_needs
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.stages.suite.plan import plan_suites

Kind = Literal["github", "gitlab"]
_TEMPLATES = Path(__file__).with_name("templates")
_FOLDERS = {"github": ".github/workflows", "gitlab": ".gitlab"}
_GITLAB_FILE = ".gitlab-ci.yml"
# Both services give a meaning to `$`, quotes and glob characters wherever these values go.
_PLAIN = re.compile(r"[\w./@+-][\w ./@+-]*")
_GIT_URL = re.compile(r"(git\+)?(https?://|ssh://([\w.-]+@)?|file://)[\w.:-]*/[\w./@~+%#=-]+")
_MARK = "# Written by rag-eval init"
_FIRST_NAME = "rag-eval"
# Git, GitHub and GitLab agree on these characters, and not on `?`, `+`, `[` or `{`.
_PORTABLE_GLOB = re.compile(r"[\w ./@*-]+")
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")


@dataclass(frozen=True)
class CiPipeline:
    path: Path
    # What the user still has to do.
    notes: list[str]


def write_pipeline(
    kind: Kind, config: Config, source: str | None = None, force: bool = False
) -> CiPipeline:
    """Write the pipeline into the repository that holds the configuration.

    `source` is the git URL to install this tool from; without it, the pipeline reads the CI
    variable RAG_EVAL_SOURCE. A main branch that runs would not find by themselves is added to the
    configuration.
    """
    repository = Repository.find(config.folder)
    if repository is None:
        raise ConfigError(
            f"{config.folder} is not in a git repository, so it has no CI.", "Run: git init"
        )
    values = _values(config, repository, source)
    folder, top = repository.root / _FOLDERS[kind], repository.root / _GITLAB_FILE
    existing = {path.stem: path for path in sorted(folder.glob(f"{_FIRST_NAME}*.yml"))}
    top_is_ours = kind == "gitlab" and _evaluated_by(top) is not None
    name = _pipeline_name(
        config, repository, existing | ({_FIRST_NAME: top} if top_is_ours else {})
    )
    included = kind == "gitlab" and top.exists() and not (top_is_ours and name == _FIRST_NAME)
    path = folder / f"{name}.yml" if included or kind == "github" else top
    if path.exists() and not force:
        raise ConfigError(f"{path} exists already.", "Pass --force to replace it.")
    values |= {
        "name": name,
        "file": repository.relative(path),
        "paths": _watched_paths(config, repository, path),
        "stage": _gitlab_stage(top) if included else "test",
        "beside_theirs": included and not top_is_ours,
        "included": included,
        # Writing GitLab's top file again must not drop the other configurations' pipelines.
        "others": [repository.relative(other) for other in existing.values() if other.stem != name],
    }
    notes = [*(_include_notes(values) if included else ()), *_notes(kind, values)]
    if (branch := values["branch"]) != watched_branches(config, repository)[0]:
        _record_main_branch(config, branch)
        notes.append(f"The main branch is {branch}, which {config.path.name} now says. Commit it.")
    try:
        write_whole(path, _render(kind, values).encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.", "Check the folder.") from None
    return CiPipeline(path, notes)


def _values(config: Config, repository: Repository, source: str | None) -> dict[str, Any]:
    if source and not _GIT_URL.fullmatch(source):
        raise ConfigError(
            "The source to install from should be a git URL with no password or token in it.",
            "Write it as https://HOST/PATH.git@TAG, or leave it out and set RAG_EVAL_SOURCE in CI.",
        )
    folder = None
    if not config.store.startswith("s3://"):
        folder = repository.relative(config.home / Path(config.store).expanduser())
        if folder in (None, "."):
            raise ConfigError(
                f"CI cannot keep the store at {config.store}.",
                "Set 'store' to a folder within the repository, or to s3://bucket/prefix.",
            )
    named = {
        "branch": _main_branch(config, repository),
        "config": repository.relative(config.path),
        "folder": folder,
    }
    for value in named.values():
        if value and not _PLAIN.fullmatch(value):
            raise ConfigError(
                f"'{value}' has characters that a CI service would not read as plain text.",
                "Rename it with letters, digits and . _ - /",
            )
    return named | {
        "source": source,
        "needs": find_needs(config),
        "installer": INSTALLER,
        "lfs": _uses_lfs(repository),
        "submodules": (repository.root / ".gitmodules").is_file(),
        "mark": _MARK,
    }


def _notes(kind: Kind, values: Mapping[str, Any]) -> Iterator[str]:
    needs, branch = values["needs"], values["branch"]
    if not values["source"]:
        yield "Set the CI variable RAG_EVAL_SOURCE to the git URL of rag-eval-pipeline."
    if needs.secrets:
        place = "repository secrets" if kind == "github" else "masked, unprotected CI/CD variables"
        yield f"Add these as {place}: {', '.join(sorted(needs.secrets))}."
    if needs.optional:
        yield f"These are used too, if you set them: {', '.join(sorted(needs.optional))}."
    yield from needs.notes
    if values["folder"]:
        yield from _store_notes(kind, values)
    if values["paths"] and kind == "github":
        yield "It runs only for the suites' 'paths'. A required check that does not run stays open."
    if not values["paths"] and "/" in values["config"]:
        yield "It runs for every change. To narrow that, give each suite 'paths' and repeat this."
    yield f"Other branches have a baseline once the pipeline has run on {branch}."


def _store_notes(kind: Kind, values: Mapping[str, Any]) -> Iterator[str]:
    yield (
        "The store, with your documents, questions and replies, is kept in the CI cache. That can "
        "be evicted, and whoever can run a pipeline here can read it. An s3:// store is safer."
    )
    if kind == "github":
        yield (
            "A fork's pull request can read that cache too. So in a public repository the job "
            "stops, unless you set the repository variable RAG_EVAL_PUBLIC_STORE to true."
        )
    else:
        yield (
            f"Add a weekly pipeline schedule for {values['branch']}: GitLab.com deletes a cache "
            "that is not written for 14 days. A schedule also starts your other jobs there."
        )
    if values["needs"].shares_system:
        yield "With that store, each job uploads the whole corpus again."


def _include_notes(values: Mapping[str, Any]) -> Iterator[str]:
    yield f"Add to {_GITLAB_FILE}: include: [{{local: {values['file']}}}]"
    if values["beside_theirs"]:
        yield (
            f"{values['name']}:merge-request runs only in a pipeline that also has a job of yours. "
            f"If all your tests run in merge request pipelines, delete {values['name']}:branch."
        )
    if values["stage"] == ".post":
        yield (
            "Your stages may be in a file from elsewhere, so the jobs are in .post, and run only "
            "beside a job of yours. Give them the stage of your tests."
        )


def _gitlab_stage(path: Path) -> str:
    """A stage that the team's pipeline has, and if possible that of its tests."""
    declared: list[Any] = []
    is_partly_read, files = False, [path]
    for file in files:
        for document in _gitlab_documents(file):
            declared = declared or as_list(document.get("stages"))
            for include in as_list(document.get("include")):
                named = include if isinstance(include, dict) else {"local": include}
                if "local" in named and "://" not in (local := str(named["local"])):
                    found = path.parent.glob(re.sub(r"\*\*(?!/)", "**/*", local.lstrip("/")))
                    files += [other for other in found if other.is_file() and other not in files]
                elif "template" not in named:
                    is_partly_read = True
    stages = [name for name in declared if isinstance(name, str) and name not in (".pre", ".post")]
    if not stages:
        # The stages may be declared in a file that was not read, and .post always exists.
        return ".post" if is_partly_read else "test"
    return "test" if "test" in stages else next((s for s in stages if "test" in s), stages[0])


def _gitlab_documents(path: Path) -> list[dict[str, Any]]:
    try:
        # This loader leaves GitLab's own tags, such as !reference, as they are.
        documents = yaml.load_all(path.read_bytes(), yaml.BaseLoader)
        return [document for document in documents if isinstance(document, dict)]
    except (OSError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"{path} cannot be read as YAML{f', at line {mark.line + 1}' if mark else ''}."
        raise ConfigError(cause, "Mend it and run again.") from None


def _render(kind: Kind, values: Mapping[str, Any]) -> str:
    import jinja2

    # GitHub's own expressions use Jinja's usual braces.
    environment = jinja2.Environment(
        "<%",
        "%>",
        "<<",
        ">>",
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    return environment.get_template(f"{kind}.yml.jinja").render(values)


def _evaluated_by(pipeline: Path) -> str | None:
    """The configuration's path in the repository, if `init` wrote this pipeline."""
    text = pipeline.read_text("utf-8", "replace") if pipeline.is_file() else ""
    found = text.startswith(_MARK) and re.search(r'RAG_EVAL_CONFIG: ("[^"\\]*")', text)
    return str(json.loads(found[1])) if found else None


def _pipeline_name(config: Config, repository: Repository, pipelines: dict[str, Path]) -> str:
    """The name of a pipeline's file, jobs, caches and comment. `pipelines` are those that exist.

    A configuration keeps the name that it has, and so keeps its cached store.
    """
    own = repository.relative(config.path) or ""
    taken = {name: _evaluated_by(path) for name, path in pipelines.items()}
    others = {
        name: repository.root / path
        for name, path in taken.items()
        if path and path != own and (repository.root / path).is_file()
    }
    for other in others.values():
        _refuse_shared_suites(config, other)
    words = re.findall(r"[a-z0-9]+", own.removesuffix(CONFIG_NAME).removesuffix(".yaml").lower())
    named = "-".join([_FIRST_NAME, *words])
    known = (name for name in taken if taken[name] == own)
    choices = (*known, _FIRST_NAME, named, f"{named}-{digest(own)[:6]}")
    return next(name for name in choices if name not in others)


def _watched_paths(config: Config, repository: Repository, pipeline: Path) -> list[str]:
    """Globs of what starts the pipeline: the suites' `paths`, and what defines the evaluation.

    Empty means every change. The configuration's folder is no guide, since the system may lie
    outside it, and a commit that is skipped looks like one that passed.
    """
    if not all(suite.paths for suite in config.suites.values()):
        return []
    files = map(repository.relative, (config.path, pipeline, *_inputs(config)))
    named = (glob for suite in config.suites.values() for glob in suite.paths)
    globs = [glob.removeprefix("./").strip("/") for glob in (*named, *filter(None, files))]
    if not all(map(_PORTABLE_GLOB.fullmatch, globs)) or {".", "**"} & set(globs):
        return []
    # As for the sensor, a folder's name stands for all that it holds.
    stems = (glob.removesuffix("/**") for glob in globs)
    ends = {True: [""], False: ["", "/**/*"]}
    globs = [stem + end for stem in stems for end in ends[_is_file(repository, stem, pipeline)]]
    return list(dict.fromkeys(globs))


def _is_file(repository: Repository, name: str, pipeline: Path) -> bool:
    return (path := repository.root / name).is_file() or path == pipeline


def _inputs(config: Config) -> Iterator[Path]:
    for plan in plan_suites(config):
        for source in filter(None, (plan.cases, plan.corpus)):
            yield from filter(None, [local_path(source, config.folder)])


def _refuse_shared_suites(config: Config, other_path: Path) -> None:
    try:
        other = load_config(other_path)
    except ConfigError:
        return
    if _store(other) == _store(config) and (shared := other.suites.keys() & config.suites.keys()):
        raise ConfigError(
            f"{other_path} has the same store, and also a suite {some_of(sorted(shared))}. Each "
            "would take the other's results for its baseline.",
            "Rename the suite, or choose another store.",
        )


def _store(config: Config) -> str | Path:
    is_bucket = config.store.startswith("s3://")
    return config.store.rstrip("/") if is_bucket else (config.home / config.store).resolve()


def _main_branch(config: Config, repository: Repository) -> str:
    """As configured; else the remote's default, a branch of a usual name, or the current one."""
    if "branches" in config.model_fields_set:
        return config.branches[0]
    remote = f"refs/remotes/{repository.remote()}/"
    if default := _points_to(repository, f"{remote}HEAD"):
        return default.removeprefix(remote)
    usual = next(filter(repository.branch_tip, _USUAL_BRANCHES), None)
    return usual or _points_to(repository, "HEAD").removeprefix("refs/heads/") or "main"


def _record_main_branch(config: Config, branch: str) -> None:
    """Add `branches` to the configuration's file, so that runs find the same main branch."""
    before, line = config.path.read_bytes(), f"branches: [{json.dumps(branch)}]"
    if not before.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        newline = b"\r\n" if b"\r\n" in before else b"\n"
        with suppress(ConfigError, OSError):
            config.path.write_bytes(before + newline + line.encode() + newline)
            if load_config(config.path).branches == [branch]:
                return
        # Such as a file that is one {…} mapping.
        with suppress(OSError):
            config.path.write_bytes(before)
    raise ConfigError(f"{config.path} does not name the main branch.", f"Add to it: {line}")


def _uses_lfs(repository: Repository) -> bool:
    """Whether any .gitattributes, committed or not, sends files to Git LFS."""
    search = ("grep", "--untracked", "-q", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
    try:
        repository.run(*search, GIT_LITERAL_PATHSPECS="0")
    except GitError:
        return False
    return True


def _points_to(repository: Repository, name: str) -> str:
    try:
        return repository.run("symbolic-ref", "-q", name)
    except GitError:
        return ""
