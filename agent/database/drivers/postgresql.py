"""PostgreSQL through asyncpg, with binary COPY."""

import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio
import asyncpg

from agent.database.drivers.base import Address, Place, Result, Row
from agent.database.errors import Refused, by_sqlstate
from agent.model.columns import Column
from agent.model.errors import ConfigError, LoginRefused, Unreachable

if TYPE_CHECKING:
    import pyarrow as pa

_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_CONNECT_SECONDS = 15
_CHUNK_ROWS = 2000
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class PostgreSQLDriver:
    idles_between_batches = False

    def __init__(self, connection: asyncpg.Connection, name: str) -> None:
        self._connection = connection
        self.name = name

    @classmethod
    async def connect(cls, address: Address) -> "PostgreSQLDriver":
        try:
            parts = urlsplit(address.url)
            name = f"PostgreSQL at {parts.netloc.rpartition('@')[2]}{parts.path}"
            _ = parts.port if "," not in parts.netloc else None
            connection = await asyncpg.connect(
                address.url,
                password=address.password,
                timeout=_CONNECT_SECONDS,
                server_settings={"application_name": "agent"},
            )
        except asyncpg.InvalidAuthorizationSpecificationError as error:
            raise LoginRefused(f"{name} refused the login: {error}. Check the user and database_password.") from None
        except (OSError, asyncpg.PostgresError, asyncpg.ConnectionDoesNotExistError) as error:
            reason = str(error) or f"no answer in {_CONNECT_SECONDS}s"
            raise Unreachable(
                f"Cannot connect to {name}: {reason}. Check that it is running, and `database`."
            ) from None
        except (ValueError, asyncpg.InterfaceError):
            # The library's own message can quote a piece of the password.
            raise ConfigError(
                "database: this is not a usable PostgreSQL URL. Write it like postgresql://user@host:5432/name"
                "?sslmode=require, and give the password in database_password."
            ) from None
        _keep_alive(connection._transport.get_extra_info("socket"))
        return cls(connection, name)

    async def run(self, sql: str, parameters: Sequence[Any]) -> Result:
        with self._translated():
            if sql.lstrip()[:6].upper() == "SELECT":
                return Result(await self._connection.fetch(sql, *parameters), 0)
            count = (await self._connection.execute(sql, *parameters)).rpartition(" ")[2]
            return Result([], int(count) if count.isdigit() else 0)

    async def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        with self._translated():
            await self._connection.executemany(sql, rows)

    async def script(self, sql: str) -> None:
        with self._translated():
            await self._connection.execute(sql)

    async def stream(self, sql: str) -> AsyncGenerator[tuple[list[str], list[Row]], None]:
        with self._translated():
            transaction = self._connection.transaction(readonly=True)
            await transaction.start()
            statement = await self._connection.prepare(sql)
            names = [attribute.name for attribute in statement.get_attributes()]
            cursor = await statement.cursor()
            while True:
                rows = await cursor.fetch(_CHUNK_ROWS)
                yield names, rows
                if len(rows) < _CHUNK_ROWS:
                    break
            await transaction.rollback()

    async def begin(self) -> None:
        await self.script("BEGIN ISOLATION LEVEL READ COMMITTED")

    async def commit(self) -> None:
        with self._translated():
            # In a transaction that has failed, COMMIT rolls back and raises nothing.
            if await self._connection.execute("COMMIT") != "COMMIT":
                raise Refused("the database rolled the transaction back")

    async def rollback(self) -> None:
        await self.script("ROLLBACK")

    def encode(self, batch: "pa.RecordBatch", columns: Sequence[Column]) -> memoryview:
        from agent.database.drivers import binary_copy  # a run that loads nothing need not import Arrow

        return binary_copy.encode(batch, columns)

    async def append(self, place: Place, columns: Sequence[Column], payloads: AsyncIterator[memoryview]) -> None:
        failure: list[Exception] = []

        async def stream() -> AsyncIterator[bytes | memoryview]:
            yield _COPY_HEADER
            try:
                async for payload in payloads:
                    yield payload
            except Exception as error:
                failure.append(error)  # kept apart, so that a folder's OSError is not taken for the server's
            yield _COPY_TRAILER

        names = [column.name for column in columns]
        with self._translated():
            await self._connection.copy_to_table(
                place.name, schema_name=place.schema, columns=names, source=stream(), format="binary"
            )
        if failure:
            raise failure[0]

    async def close(self) -> None:
        # A polite close cancels the running statement first, so the server frees its locks at once.
        with anyio.move_on_after(2, shield=True), suppress(Exception):
            await self._connection.close(timeout=1)
        self._connection.terminate()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except asyncpg.PostgresError as error:
            detail = f" ({error.detail.rstrip('.')})" if error.detail else ""
            raise by_sqlstate(error.sqlstate or "", f"{error.message or error}{detail}", self.name) from None
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise by_sqlstate("08006", f"the connection was lost ({error})", self.name) from None


def _keep_alive(link: socket.socket) -> None:
    """Without this a server that vanishes mid-statement is awaited for hours."""
    with suppress(OSError):  # a Unix socket has no such options
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            if hasattr(socket, option):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
