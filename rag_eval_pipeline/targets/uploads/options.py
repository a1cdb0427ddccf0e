"""The `upload` block of a live target."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from rag_eval_pipeline.credentials.written import Headers
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.targets.calls import CallOptions
from rag_eval_pipeline.targets.fields import Address, JsonPath, VariableName, same_site
from rag_eval_pipeline.targets.templates import check_upload_template

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda given: str(given).upper())
]
_FOLDER_NAME = re.compile(r'[^*|\\:"<>?\s.]([^*|\\:"<>?\r\n\t]{0,98}[^*|\\:"<>?\s])?')


class UploadOptions(CallOptions):
    url: Address
    concurrency: int = Field(default=8, ge=1, le=1024)
    """Requests in flight at once."""
    owner: str | None = None
    """Only its owner changes or removes a document. By default, the suite's name."""
    wait: bool = True
    """Wait until the target has indexed the documents."""
    scan_interval: float | None = Field(default=None, ge=0)
    """Seconds between the target's looks for changed documents."""
    index_timeout: float = Field(default=900, gt=0)
    """Seconds without progress in the index after which the run fails."""


class NextcloudUpload(UploadOptions):
    """The corpus as Nextcloud Notes. `url` is the address of the Nextcloud."""

    type: Literal["nextcloud"]
    username_env: VariableName = "NEXTCLOUD_USERNAME"
    password_env: VariableName = "NEXTCLOUD_PASSWORD"
    """With two-factor login, an app password."""
    category: str = "nfcorpus_rag_eval"
    status_tool: str = "nc_get_vector_sync_status"
    """The MCP tool that reports on the index."""

    @field_validator("category")
    @classmethod
    def _survives_as_a_folder(cls, category: str) -> str:
        if not all(map(_FOLDER_NAME.fullmatch, category.split("/"))):
            raise ValueError(
                'Nextcloud would rename it. Use none of * | \\ : " < > ?, no leading dot or '
                "outer space, and 1 to 100 characters between slashes"
            )
        return category


class UpdateRequest(Options):
    url: Address
    method: Method = "PUT"
    body: JsonValue = None
    """By default, that of the upload."""


class DeleteRequest(Options):
    url: Address
    method: Method = "DELETE"
    body: JsonValue = None

    @model_validator(mode="after")
    def _names_one_document(self) -> Self:
        if not re.search(r"\{(id|remote_id)\}", f"{self.url} {self.body}"):
            raise ValueError("needs {id} or {remote_id}, or it would not remove just one document")
        return self


class ListRequest(Options):
    url: Address
    items: JsonPath = "$"
    """The list of documents in the reply."""
    id: JsonPath = "$.id"
    """Within an item: the id that the document was uploaded with."""
    remote_id: JsonPath | None = None
    """Within an item: the target's own id. By default `id_path`, where that is set."""
    next: JsonPath | None = None
    """The next page's URL or, with `cursor`, its cursor."""
    cursor: str | None = None
    """The query parameter that takes the value at `next`."""


class StatusRequest(Options):
    url: Address
    documents: JsonPath | None = None
    """The number of indexed documents, not of chunks."""
    pending: JsonPath | None = None
    """The number of documents that were accepted and are not yet searchable."""

    @model_validator(mode="after")
    def _reads_something(self) -> Self:
        if not (self.documents or self.pending):
            raise ValueError("needs 'documents' or 'pending'")
        return self


class HttpUpload(UploadOptions):
    """The corpus through an ingest endpoint, one request a document."""

    type: Literal["http"]
    method: Method = "POST"
    body: JsonValue = {"id": "{id}", "title": "{title}", "text": "{text}", "metadata": "{metadata}"}
    headers: Headers = {}
    """A header may hold `${NAME}` or {token}. Without {token}, a bearer token is sent."""
    token_env: VariableName | None = None
    """By default the target's, if both are at the same host and port."""
    id_path: JsonPath | None = None
    """Where the reply has the target's own id for the document, if it gives one."""
    upserts: bool | None = None
    """Whether a document that is sent again replaces itself. By default, unless `id_path`."""
    update: UpdateRequest | None = None
    delete: DeleteRequest | None = None
    list: ListRequest | None = None
    status: StatusRequest | None = None
    synchronous: bool = False
    """A document is searchable as soon as its request has returned."""
    resend: bool = False
    """Send every document again for each new commit, so that the commit builds the index."""

    @property
    def replaces(self) -> bool:
        return self.id_path is None if self.upserts is None else self.upserts

    @property
    def templates(self) -> tuple[Any, ...]:
        return self.url, self.method, self.body, self.headers

    @model_validator(mode="after")
    def _can_reconcile(self) -> Self:
        if not self.replaces and not (self.list and self.delete):
            raise ValueError(
                "a request that is repeated could leave a duplicate. Add 'list' and 'delete', or "
                "set 'upserts: true' if a document that is sent again replaces itself"
            )
        if self.list and not self.replaces and "id" not in self.list.model_fields_set:
            remote_path = self.list.remote_id or self.id_path or ""
            if remote_path.removeprefix("$.") == "id":
                # Someone else's document 7 would pass for a copy of ours, and be removed.
                raise ValueError(
                    "set 'id' under 'list': where an item has the id that it was uploaded with. "
                    "By default that is $.id, which here is the target's own"
                )
        changes = [request for request in (self, self.update, self.delete) if request]
        check_upload_template([[request.url, request.body] for request in changes])
        bodies = (self.body, (self.update and self.update.body) or self.body)
        if not all("{text}" in str(body) for body in bodies):
            raise ValueError("'body' needs {text}")
        if self.id_path is None and "{id}" not in f"{self.url} {self.body}":
            raise ValueError("'url' or 'body' needs {id}, or results cannot be traced to documents")
        for request in (self.update, self.delete, self.list, self.status):
            if request and not same_site(request.url, self.url):
                raise ValueError(
                    "all its URLs get the same credentials, so they need the same host"
                )
        return self


AnyUpload = Annotated[NextcloudUpload | HttpUpload, Field(discriminator="type")]
