"""A table or query of a database, on a connection that cannot write. Slow to import."""

import re
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine

from rag_eval_pipeline.errors import InputError, suggest
from rag_eval_pipeline.inputs.downloads import shown_url
from rag_eval_pipeline.inputs.formats.rows import RawRow
from rag_eval_pipeline.inputs.text import check_readable
from rag_eval_pipeline.libraries import import_extra

_READING_QUERY = re.compile(r"(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+(?:select|with|table)\b", re.I | re.S)


def database_rows(
    address: str | Path, folder: Path, table: str | None, query: str | None
) -> list[RawRow]:
    """`address` is a URL, or the path of a SQLite file."""
    if query is not None and not _READING_QUERY.match(query):
        raise InputError("`query` may only read.", "Write one SELECT statement.")
    shown = shown_url(str(address))
    url = _url(address)
    try:
        # Leaving the block rolls the transaction back.
        with _engine(url, folder).connect() as connection:
            if query is None:
                result = connection.execute(_whole_table(connection, table, shown))
            else:
                result = connection.execution_options(no_parameters=True).exec_driver_sql(query)
            columns = list(result.keys())
            if repeated := [name for name in columns if columns.count(name) > 1]:
                raise InputError(
                    f"The query returns two columns named '{repeated[0]}'.", "Rename one with AS."
                )
            return [
                RawRow(f"{shown}, row {number}", dict(zip(columns, row, strict=True)), True)
                for number, row in enumerate(result, 1)
            ]
    except ImportError as error:
        raise InputError(
            f"{shown} needs the driver '{error.name}'.", "Install it with pip."
        ) from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        for secret in filter(None, (url.password, url.query.get("password"))):
            reason = reason.replace(str(secret), "***")
        raise InputError(
            f"{shown} cannot be read: {reason}.",
            "Check the URL, the login, and the table or query. The connection is read-only.",
        ) from None


def _url(address: str | Path) -> URL:
    if isinstance(address, Path):
        return URL.create("sqlite", database=str(address.absolute()))
    try:
        url = sqlalchemy.make_url(re.sub("^postgres:", "postgresql:", address.strip()))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = None
    # With a bare @ in the password, the rest of it would be taken for the host, and be shown.
    if url is None or "@" in (url.host or ""):
        raise InputError(
            "The database URL is not valid.",
            "Write it as postgresql://USER@HOST/NAME or sqlite:///FILE, with %40 for an @.",
        )
    return url


def _engine(url: URL, folder: Path) -> Engine:
    if url.get_backend_name() == "sqlite":
        path = folder / (url.database or "")
        check_readable(path)

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
            connection.execute("PRAGMA query_only = ON")
            return connection

        return create_engine("sqlite://", creator=connect, poolclass=NullPool)
    if url.get_backend_name() != "postgresql":
        return create_engine(url, poolclass=NullPool)
    import_extra("psycopg", "postgres")
    # A prepared statement can only be one statement, so none can follow a COMMIT of its own.
    settings = {"prepare_threshold": 0, "connect_timeout": url.query.get("connect_timeout", 10)}
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=settings,
        execution_options={"postgresql_readonly": True},
        poolclass=NullPool,
    )


def _whole_table(connection: Connection, name: str | None, shown: str) -> Any:
    """Selects untyped columns, so that values come as stored, in the order of the key."""
    inspector = sqlalchemy.inspect(connection)
    known = [*inspector.get_table_names(), *inspector.get_view_names()]
    if name is None and len(known) != 1:
        raise InputError(
            f"{shown} has {len(known)} tables.",
            f"Set `table` (--table) or `query` (--query). {suggest('', known) * bool(known)}",
        )
    table, schema = name or known[0], None
    if table not in known and "." in table:
        schema, table = table.split(".", 1)
    if not inspector.has_table(table, schema):
        raise InputError(f"{shown} has no table '{name}'.", suggest(table, known) * bool(known))
    key = inspector.get_pk_constraint(table, schema)["constrained_columns"]
    return (
        sqlalchemy.select(sqlalchemy.text("*"))
        .select_from(sqlalchemy.table(table, schema=schema))
        .order_by(*map(sqlalchemy.column, key))
    )
