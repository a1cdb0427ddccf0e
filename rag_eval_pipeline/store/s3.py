"""A store under an S3 prefix, with the usual AWS settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from rag_eval_pipeline.config import S3Config
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import StoreError, printable
from rag_eval_pipeline.local_files import replacing
from rag_eval_pipeline.store.base import Store, content_type

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_ABSENT = ("NoSuchKey", "404")
_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu")
_CHECKSUMS = ("request_checksum_calculation", "response_checksum_validation")
_QUOTED = 600
_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_REGION = "Set s3.region or AWS_REGION to the bucket's region."
_REMEDIES = {
    "NoSuchBucket": "Create the bucket, or correct 'store'.",
    "AccessDenied": "The credentials need s3:ListBucket, s3:GetObject and s3:PutObject there.",
    "InvalidAccessKeyId": _CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "ExpiredToken": "Renew the AWS credentials.",
    "AuthorizationHeaderMalformed": _REGION,
    "IllegalLocationConstraintException": _REGION,
    "PermanentRedirect": _REGION,
}
_KMS_REMEDY = (
    "The bucket's KMS key must be enabled, and allow these credentials kms:GenerateDataKey and "
    "kms:Decrypt."
)
_GENERAL_REMEDY = (
    "Check 'store', the endpoint (s3.endpoint_url or AWS_ENDPOINT_URL) and the network."
)


class S3Store(Store):
    is_shared = True

    def __init__(self, address: str, settings: S3Config) -> None:
        self.bucket, _, prefix = address.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/" if prefix.strip("/") else ""
        self._endpoint_url = settings.endpoint_url
        # Unlike AWS's other clients, boto3 reads only AWS_DEFAULT_REGION.
        region = settings.region or os.environ.get("AWS_REGION") or None
        with self._explained("open", ""):
            self._session = boto3.Session()
            self.client = self._connect(region)
            # Only the client knows the endpoint, which a variable or a profile may give.
            self._is_aws = (urlsplit(self.client.meta.endpoint_url).hostname or "").endswith(
                _AWS_HOSTS
            )
            if not self._is_aws:
                # Google Cloud Storage and others reject the checksums that AWS is sent unasked.
                unset = (name for name in _CHECKSUMS if not os.environ.get(f"AWS_{name.upper()}"))
                self.client = self._connect(region, **dict.fromkeys(unset, "when_required"))

    def put(self, key: str, content: bytes) -> None:
        with self._explained("write", key):
            self.client.put_object(
                Bucket=self.bucket,
                Key=self.prefix + key,
                Body=content,
                ContentType=content_type(key),
            )

    def put_file(self, key: str, path: Path) -> None:
        with self._explained("write", key):
            extra = {"ContentType": content_type(key)}
            self.client.upload_file(str(path), self.bucket, self.prefix + key, ExtraArgs=extra)

    def get(self, key: str) -> bytes | None:
        with self._explained("read", key, unless_absent=True):
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()
        return None

    def get_file(self, key: str, path: Path) -> bool:
        with self._explained("read", key, unless_absent=True), replacing(path) as draft:
            self.client.download_file(self.bucket, self.prefix + key, str(draft))
            return True
        return False

    def exists(self, key: str) -> bool:
        with self._explained("read", key, unless_absent=True):
            self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
            return True
        return False

    def keys(self, folder: str) -> list[str]:
        prefix = self.prefix + (f"{folder.rstrip('/')}/" if folder else "")
        with self._explained("list", folder):
            pages = self.client.get_paginator("list_objects_v2")
            return sorted(
                entry["Key"].removeprefix(self.prefix)
                for page in pages.paginate(Bucket=self.bucket, Prefix=prefix)
                for entry in page.get("Contents", ())
            )

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def location(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def link(self, key: str) -> str:
        endpoint = urlsplit(self.client.meta.endpoint_url)
        name = quote(self.prefix + key)
        host = endpoint.netloc.rpartition("@")[2]
        if host.endswith(".amazonaws.com"):
            return f"https://s3.console.aws.amazon.com/s3/object/{self.bucket}?prefix={name}"
        return f"{endpoint.scheme}://{host}/{self.bucket}/{name}"

    def presigned_link(self, key: str, seconds: int) -> str:
        with self._explained("sign a link to", key):
            # Requests follow S3's redirect to the bucket's region; a signed link cannot.
            listed = self.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)
            region = listed["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
            # By default boto3 signs for the global host, which newer regions do not answer at.
            style = {"addressing_style": "virtual"} if self._is_aws else None
            region = region or self.client.meta.region_name
            signer = self._connect(region, signature_version="s3v4", s3=style)
            wanted = {"Bucket": self.bucket, "Key": self.prefix + key}
            return signer.generate_presigned_url("get_object", wanted, ExpiresIn=seconds)

    def _connect(self, region: str | None, **options: Any) -> "S3Client":
        config = ClientConfig(connect_timeout=5, retries={"mode": "standard"}, **options)
        return self._session.client(
            "s3", endpoint_url=self._endpoint_url, region_name=region, config=config
        )

    def _refusal(self, failure: str, error: ClientError, key: str) -> StoreError:
        if error.operation_name == "HeadObject":
            # The answer to HEAD has no body, so only a GET tells the reason.
            try:
                self.client.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].close()
            except ClientError as explained:
                error = explained
            except BotoCoreError:
                pass
        found = error.response.get("Error", {})
        code, said = found.get("Code", ""), " ".join(redact(found.get("Message") or "").split())
        # S3 gives a KMS denial the same code as its own; only the message names the action.
        is_kms = code.startswith("KMS.") or "kms:" in said
        remedy = _KMS_REMEDY if is_kms else _REMEDIES.get(code, _GENERAL_REMEDY)
        quoted = f", «{printable(said[:_QUOTED])}»" if said else ""
        return StoreError(f"{failure}: S3 answered {code}{quoted}.", remedy)

    @contextmanager
    def _explained(self, action: str, key: str, unless_absent: bool = False) -> Iterator[None]:
        failure = f"Cannot {action} {self.location(key)}"
        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            if not (unless_absent and code in _ABSENT):
                raise self._refusal(failure, error, key) from error
        except NoCredentialsError as error:
            raise StoreError(f"{failure}: no AWS credentials were found.", _CREDENTIALS) from error
        except (BotoCoreError, Boto3Error, ValueError) as error:
            # A managed upload wraps what S3 answered.
            if isinstance(error, Boto3Error) and isinstance(error.__context__, ClientError):
                raise self._refusal(failure, error.__context__, key) from error
            said = " ".join(str(error).split())
            raise StoreError(f"{failure}: {said}.", _GENERAL_REMEDY) from error
