"""What the live targets share: tying the system to the commit, and giving it the corpus."""

import os
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from rag_eval_pipeline.credentials import protect_written, read_secret
from rag_eval_pipeline.credentials.withheld import keep_withheld
from rag_eval_pipeline.credentials.written import named_texts
from rag_eval_pipeline.errors import ConfigError, TargetError
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Binding, Document
from rag_eval_pipeline.targets.base import Preparation, TargetContext
from rag_eval_pipeline.targets.calls import CallOptions, EventLoop, Fault
from rag_eval_pipeline.targets.deployment.launch import (
    CommitLaunch,
    LaunchOptions,
    child_environment,
    described,
    passed_on,
)
from rag_eval_pipeline.targets.deployment.version import (
    VersionEndpoint,
    VersionOptions,
    as_shown,
    names_commit,
)
from rag_eval_pipeline.targets.fields import origin_of, same_site
from rag_eval_pipeline.targets.templates import fill_text
from rag_eval_pipeline.targets.transport import HttpReply, HttpTransport
from rag_eval_pipeline.targets.uploads.destination import IndexStatus, Surroundings
from rag_eval_pipeline.targets.uploads.options import AnyUpload
from rag_eval_pipeline.targets.uploads.upload import Upload

_OLDER_INDEX = "so a change to chunking or embedding may not show in these results."


def _bare_url(given: Any) -> Any:
    return {"url": given} if isinstance(given, str) else given


class DeploymentOptions(Options):
    launch: LaunchOptions | None = None
    """Check the commit out and run it."""
    version: Annotated[VersionOptions | None, BeforeValidator(_bare_url)] = None
    """Ask the running system which commit it is."""
    upload: AnyUpload | None = None
    """Give the system the corpus."""


class Deployment:
    """Calls come in a target's order: check, prepare, confirm, close."""

    def __init__(self, options: DeploymentOptions, context: TargetContext) -> None:
        self._options = options
        self._context = context
        self._loop = EventLoop()
        # The target's own address and token, where its kind has them.
        self._url: str | None = getattr(options, "url", None)
        self._token_env: str | None = getattr(options, "token_env", None)
        self._launch = (
            CommitLaunch(options.launch, context, self._unready, self._before_start)
            if options.launch
            else None
        )
        self._taken_before_start: list[str] = []
        self.version: VersionEndpoint | None = None
        if options.version:
            self.version = VersionEndpoint(options.version, context.commit, self._fetch_version)

    @property
    def folder(self) -> Path:
        """The root of the checkout; without a launch, the configuration's folder."""
        return self._launch.checkout if self._launch else self._context.folder

    @property
    def environment(self) -> dict[str, str] | None:
        """All that a launched process may see; None without a launch."""
        launch = self._options.launch
        return child_environment(launch, self._values) if launch else None

    def fill(self, text: str) -> str:
        """Replace {port}, {commit}, {checkout}, {suite} and {corpus}. Not for a shell."""
        return fill_text(text, self._values)

    def settings(self) -> dict[str, Any]:
        launch, version = self._options.launch, self._options.version
        settings: dict[str, Any] = {}
        if launch:
            shaping = {"build", "start", "ingest", "builds_index", "submodules"}
            settings["launch"] = launch.model_dump(mode="json", include=shaping)
            settings["launch"] |= described(launch)
        if version:
            settings["version"] = {"url": version.url.partition("?")[0]}
        if upload := self._options.upload:
            shaping = {"type", "category", "method", "body", "id_path", "update"}
            settings["upload"] = upload.model_dump(mode="json", include=shaping)
            settings["upload"]["url"] = upload.url.partition("?")[0]
        return settings

    def check(self) -> None:
        launch, version, upload = self._options.launch, self._options.version, self._options.upload
        for name, text in named_texts(self._options.model_dump(mode="json")):
            protect_written(text if name.endswith("env") else f"{name}={text}")
        self.upload  # noqa: B018
        if launch:
            self._launchable()
            passed_on(launch)
        addresses = (self._url, version and version.url, upload and upload.url)
        if any("{port}" in (one or "") for one in addresses) and not (
            launch and launch.uses("port")
        ):
            raise ConfigError(
                "A URL of the target has {port}, but nothing is launched on that port.",
                "Put {port} in the 'start' command under 'launch', or write the port in the URL.",
            )
        if version:
            self._authorization(version.url, version.token_env)
            if self._context.commit.sha is None:
                raise ConfigError(
                    "The target has a 'version' endpoint, but there is no commit to hold it to.",
                    "Give --commit, or point 'repo' at the system's repository.",
                )

    def prepare(
        self,
        documents: Iterable[Document] | None,
        index_status: IndexStatus | None = None,
        before_upload: Callable[[], None] = lambda: None,
    ) -> Preparation:
        self.check()
        prepared = self._bind(documents)
        launch, upload = self._options.launch, self.upload
        if self._launch:
            self._launch.ingest()
        if upload:
            try:
                before_upload()
                uploaded = upload.run(documents, index_status)
            except TargetError:
                self._raise_if_exited()
                raise
            warnings = [*prepared.warnings, *uploaded.warnings]
            prepared = replace(uploaded, binding=prepared.binding, warnings=warnings)
            if upload.doubt:
                return prepared
        if launch and (launch.ingest or launch.builds_index):
            prepared = replace(prepared, index="built")
        return self._with_index_accounted_for(prepared)

    def confirm(self) -> None:
        if self._launch:
            self._launch.confirm()
        if self.version:
            self.version.confirm()
        if self.upload:
            self.upload.confirm()

    def close(self) -> None:
        try:
            if self._launch:
                self._launch.close()
        finally:
            # One that was never made has nothing to close, and making it may fail.
            if upload := vars(self).get("upload"):
                upload.close()
            self._loop.close()
            keep_withheld(self._context.store.put)

    @cached_property
    def upload(self) -> Upload | None:
        if (options := self._options.upload) is None:
            return None
        surroundings = Surroundings(
            owner=options.owner or self._context.suite,
            values=self._values,
            launched=self._launch is not None,
            target_url=self._url,
            token_env_for=self._token_env_for,
            loop=self._loop,
        )
        return Upload(options, self._context, surroundings)

    @cached_property
    def _values(self) -> dict[str, str]:
        values = {"commit": self._context.commit.key, "suite": self._context.suite}
        values["checkout"] = str(self.folder)
        if self._launch:
            values |= {"port": str(_free_port()), "corpus": str(self._launch.corpus)}
        return values

    def _launchable(self) -> tuple[Repository, str]:
        repository, sha = self._context.repository, self._context.commit.sha
        if os.name != "posix":
            raise ConfigError("'launch' needs Linux or macOS.", "On Windows, use WSL.")
        if repository is None or sha is None or repository.resolve(sha) is None:
            raise ConfigError(
                "The target has 'launch', but there is no git commit to check out.",
                "Point 'repo' at the system's repository, and commit its files.",
            )
        return repository, sha

    def _bind(self, documents: Iterable[Document] | None) -> Preparation:
        binding: Binding = "asserted"
        launch, commit = self._options.launch, self._context.commit
        if self._launch and launch:
            # What answers before anything was started is not this launch.
            taken = [url for url in self._addresses if _is_listening(url)]
            self._refuse_taken(taken)
            if launch.uses("corpus"):
                if documents is None:
                    raise ConfigError("'launch' uses {corpus}.", "Add a 'corpus' to the suite.")
                self._launch.write_corpus(documents)
            self._launch.open(*self._launchable(), self._values, self.environment or {})
            self._refuse_another_launch()
            taken += self._taken_before_start
            binding = "asserted" if taken else "launched"
        if self.version:
            with self._context.progress.task(f"Waiting for commit {commit.key[:10]} to answer"):
                self.version.await_commit(self._raise_if_exited)
            if binding != "launched" and commit.dirty:
                warning = (
                    "The version endpoint reports HEAD, but cannot show that the system has the "
                    "work tree's uncommitted changes. Pass --commit HEAD to leave them out."
                )
                return Preparation(warnings=[warning])
            binding = "launched" if binding == "launched" else "verified"
        return Preparation(binding=binding)

    def _before_start(self) -> None:
        """Another job may have taken the address while this one was building."""
        self._taken_before_start = [url for url in self._addresses if _is_listening(url)]
        self._refuse_taken(self._taken_before_start)

    def _refuse_another_launch(self) -> None:
        """Two jobs that start together both find the address free, and only one gets it."""
        launch = self._launch
        urls = [url for url in self._addresses if launch and launch.lost(origin_of(url)[1])]
        self._refuse_taken(urls)
        self._taken_before_start += urls

    def _refuse_taken(self, urls: Sequence[str]) -> None:
        if urls and not self.version:
            raise TargetError(
                "Something already listens at {}:{}, and would answer in place of the "
                "launched commit.".format(*origin_of(urls[0])),
                "Stop it, use {port} in the URL and in 'start', or add a 'version' endpoint.",
            )

    def _raise_if_exited(self) -> None:
        if self._launch:
            self._launch.raise_if_exited()

    def _with_index_accounted_for(self, prepared: Preparation) -> Preparation:
        version = self._options.version
        if not (self.version and version and version.index_path):
            if self.upload and prepared.index == "unknown":
                warning = f"Another commit may have indexed the documents, {_OLDER_INDEX}"
                return replace(prepared, warnings=[*prepared.warnings, warning])
            return prepared
        builder = self.version.note_index()
        if builder and names_commit(builder, self._context.commit):
            verified = prepared.index != "built" and not self._context.commit.dirty
            return replace(prepared, index="verified") if verified else prepared
        warning = (
            f"The index was built by {as_shown(builder)}, not by this commit"
            if builder
            else f"The version endpoint has nothing at {version.index_path}"
        ) + f", {_OLDER_INDEX}"
        return replace(prepared, index="unknown", warnings=[*prepared.warnings, warning])

    @property
    def _addresses(self) -> list[str]:
        """Where the launched system will listen."""
        launch = self._options.launch
        urls = [self.fill(url) for url in (self._url, launch and launch.ready) if url]
        if not urls and launch and launch.start and launch.uses("port"):
            return [self.fill("http://127.0.0.1:{port}")]
        return urls

    def _unready(self) -> str | None:
        for url in self._addresses:
            if not _is_listening(url):
                return "Nothing listens at {}:{}.".format(*origin_of(url))
        if (launch := self._options.launch) and launch.ready:
            try:
                _get(self._loop, self.fill(launch.ready), self._authorization(launch.ready))
            except Fault as fault:
                if fault.kind == "fatal":
                    raise
                return fault.cause
        return None

    def _fetch_version(self) -> HttpReply:
        version = self._options.version
        url, token_env = (version.url, version.token_env) if version else ("", None)
        return _get(self._loop, self.fill(url), self._authorization(url, token_env))

    def _token_env_for(self, url: str) -> str | None:
        """The target's token goes only to the target's own host and port."""
        return self._token_env if self._url and same_site(url, self._url) else None

    def _authorization(self, url: str, token_env: str | None = None) -> dict[str, str]:
        if (token_env := token_env or self._token_env_for(url)) is None:
            return {}
        return {"Authorization": f"Bearer {read_secret(token_env, 'a bearer token')}"}


_PATIENCE_S = 10


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _is_listening(url: str) -> bool:
    try:
        with socket.create_connection(origin_of(url), timeout=_PATIENCE_S):
            return True
    except OSError:
        return False


def _get(loop: EventLoop, url: str, headers: Mapping[str, str]) -> HttpReply:
    """One try, on a new connection, so that a rolling deployment shows its other instances."""

    async def once() -> HttpReply:
        transport = HttpTransport(CallOptions.model_validate({"timeout": _PATIENCE_S}), headers)
        try:
            return await transport.send("GET", url, headers={"Cache-Control": "no-cache"})
        finally:
            await transport.close()

    return loop.run(once)
