"""What the live targets share: tying the system to the commit, and giving it the corpus."""

import socket
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from rag_eval_pipeline.credentials import protect_written
from rag_eval_pipeline.credentials.withheld import keep_withheld
from rag_eval_pipeline.credentials.written import named_texts
from rag_eval_pipeline.errors import ConfigError, TargetError
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.records import Binding, Document
from rag_eval_pipeline.targets.base import Preparation, TargetContext
from rag_eval_pipeline.targets.calls import CallOptions, EventLoop, Fault
from rag_eval_pipeline.targets.deployment.launch import (
    CommitLaunch,
    LaunchOptions,
    child_environment,
    described_variables,
)
from rag_eval_pipeline.targets.deployment.version import (
    VersionEndpoint,
    VersionOptions,
    as_shown,
    names_commit,
)
from rag_eval_pipeline.targets.fields import bearer, origin_of, same_site
from rag_eval_pipeline.targets.templates import fill_text
from rag_eval_pipeline.targets.transport import HttpReply, HttpTransport
from rag_eval_pipeline.targets.uploads.destination import IndexStatus, Surroundings
from rag_eval_pipeline.targets.uploads.options import AnyUpload
from rag_eval_pipeline.targets.uploads.upload import Upload

_PATIENCE_S = 10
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
        # What {port} and the like stand for.
        self._values = {"commit": context.commit.key, "suite": context.suite}
        self._launch: CommitLaunch | None = None
        if options.launch:
            self._launch = CommitLaunch(options.launch, context, self._values, self._unready)
            self._values["corpus"] = str(self._launch.corpus)
        self._values["checkout"] = str(self.folder)
        self._upload: Upload | None = None
        self.version: VersionEndpoint | None = None
        if version := options.version:
            fetch = partial(self._get, version.url, version.token_env)
            self.version = VersionEndpoint(version, context.commit, fetch)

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
            settings["launch"] |= described_variables(launch)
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
        if self._launch:
            self._launch.source()
            self._values.setdefault("port", str(_free_port()))
            child_environment(self._launch.options, self._values)
        self.open_upload()
        addresses = (self._url, version and version.url, upload and upload.url)
        if any("{port}" in (address or "") for address in addresses) and not (
            launch and launch.uses("port")
        ):
            raise ConfigError(
                "A URL of the target has {port}, but nothing is launched on that port.",
                "Put {port} in the 'start' command under 'launch', or write the port in the URL.",
            )
        if version:
            bearer(version.token_env or self._token_env_for(version.url))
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
        launch, upload = self._options.launch, self._upload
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
        if self._upload:
            self._upload.confirm()

    def close(self) -> None:
        try:
            if self._launch:
                self._launch.close()
        finally:
            if self._upload:
                self._upload.close()
            self._loop.close()
            keep_withheld(self._context.store.put)

    def open_upload(self) -> Upload | None:
        """The target's upload, if it has one. The first call reads the upload's credentials."""
        if (options := self._options.upload) and self._upload is None:
            surroundings = Surroundings(
                owner=options.owner or self._context.suite,
                values=self._values,
                launched=self._launch is not None,
                target_url=self._url,
                token_env=self._token_env_for(options.url),
                loop=self._loop,
            )
            self._upload = Upload(options, self._context, surroundings)
        return self._upload

    def _bind(self, documents: Iterable[Document] | None) -> Preparation:
        binding: Binding = "asserted"
        commit = self._context.commit
        if self._launch and self._run_launch(self._launch, documents):
            binding = "launched"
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

    def _run_launch(self, launch: CommitLaunch, documents: Iterable[Document] | None) -> bool:
        """Build and start the commit. False if something else may answer at its address."""
        taken = self._taken(_is_listening)
        launch.build(documents)
        if launch.options.start:
            # Another job may have taken the address while this one was building.
            taken += self._taken(_is_listening)
        launch.start()
        # Two jobs that start together both find the address free, and only one gets it.
        taken += self._taken(lambda url: launch.lost(origin_of(url)[1]))
        return not taken

    def _taken(self, is_taken: Callable[[str], bool]) -> list[str]:
        """The addresses that are taken. Raises unless a version endpoint can tell who answers."""
        urls = list(filter(is_taken, self._addresses))
        if urls and not self.version:
            raise TargetError(
                "Something already listens at {}:{}, and would answer in place of the "
                "launched commit.".format(*origin_of(urls[0])),
                "Stop it, use {port} in the URL and in 'start', or add a 'version' endpoint.",
            )
        return urls

    def _raise_if_exited(self) -> None:
        if self._launch:
            self._launch.raise_if_exited()

    def _with_index_accounted_for(self, prepared: Preparation) -> Preparation:
        version = self._options.version
        if not (self.version and version and version.index_path):
            if self._upload and prepared.index == "unknown":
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
                self._get(launch.ready)
            except Fault as fault:
                if fault.kind == "fatal":
                    raise
                return fault.cause
        return None

    def _get(self, url: str, token_env: str | None = None) -> HttpReply:
        """One try, on a new connection, so that a rolling deployment shows its other instances."""
        limits = CallOptions.model_validate({"timeout": _PATIENCE_S})
        transport = HttpTransport(limits, bearer(token_env or self._token_env_for(url)))

        async def once() -> HttpReply:
            try:
                fresh = {"Cache-Control": "no-cache"}
                return await transport.send("GET", self.fill(url), headers=fresh)
            finally:
                await transport.close()

        return self._loop.run(once)

    def _token_env_for(self, url: str) -> str | None:
        """The target's token goes only to the target's own host and port."""
        return self._token_env if self._url and same_site(url, self._url) else None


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
