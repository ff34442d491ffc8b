"""A driver and a flavor together: SQLAlchemy statements in, rows out."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

from agent.database.drivers.base import Address, Driver, Place, Result, Row
from agent.database.errors import BadStatement, Busy
from agent.database.flavors.base import Flavor
from agent.model.errors import AgentError, Unreachable
from agent.model.tasks import task_group

T = TypeVar("T")
Statement = sa.ClauseElement | str
_ANSWER_SECONDS = 90  # beyond lock_timeout, for statements whose work does not grow with a file or a table


class Connection:
    def __init__(self, driver: Driver, flavor: Flavor, address: Address) -> None:
        self.driver = driver
        self.flavor = flavor
        self.address = address

    @classmethod
    async def open(cls, address: Address) -> "Connection":
        driver, flavor = await _connect(address)
        connection = cls(driver, flavor, address)
        try:
            await flavor.prepare(connection)
        except BaseException:
            await driver.close()
            raise
        return connection

    async def fetch(self, statement: Statement, slow: bool = False) -> list[Row]:
        return (await self._run(statement, slow)).rows

    async def scalar(self, statement: Statement, slow: bool = False) -> Any:
        rows = await self.fetch(statement, slow)
        return rows[0][0] if rows else None

    async def execute(self, statement: Statement, slow: bool = False) -> int:
        return (await self._run(statement, slow)).changed

    async def execute_many(self, statement: sa.Insert | sa.Update, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            compiled = statement.compile(dialect=self.flavor.dialect, column_keys=list(rows[0]))
            assert isinstance(compiled, SQLCompiler)
            names = compiled.positiontup or []
            await self.promptly(self.driver.run_many(str(compiled), [[row[name] for name in names] for row in rows]))

    async def begin(self, lock: str | None = None) -> None:
        await self.promptly(self.driver.begin())
        if lock and not await self.flavor.try_lock(self, lock):
            raise Busy

    async def commit(self) -> None:
        await self.flavor.before_commit(self)
        await self.driver.commit()  # no deadline: deferred constraints are checked here
        await self.flavor.after_transaction(self)

    async def rollback(self) -> None:
        await self.promptly(self.driver.rollback())
        await self.flavor.after_transaction(self)

    @asynccontextmanager
    async def still_in_transaction(self, what: str) -> AsyncIterator[None]:
        """Stops a load whose transaction the user's SQL has ended, as END, TRUNCATE or a procedure can."""
        save, _, release = self.flavor.savepoint_sql()
        if not release:
            yield
            return
        await self.execute(save)
        yield
        try:
            await self.execute(release)
        except AgentError as error:
            if "savepoint" not in str(error).lower():
                raise
            raise BadStatement(
                f"{what} ended the load's transaction, so nothing was loaded. Remove what commits."
            ) from None

    async def ping(self) -> None:
        await self.flavor.ping(self)

    async def promptly(self, answer: Awaitable[T]) -> T:
        seconds = self.address.lock_timeout + _ANSWER_SECONDS
        with anyio.move_on_after(seconds):
            return await answer
        raise Unreachable(f"{self.driver.name} gave no answer in {seconds:.0f}s. Check the server and the network.")

    async def meanwhile(self, work: Callable[[], Awaitable[T]]) -> T:
        """Awaits work that leaves the connection idle, while showing other agents that this one is not frozen."""
        finished = anyio.Event()

        async def show_life() -> None:
            while not finished.is_set():
                with anyio.move_on_after(self.address.frozen_after / 4) as pause:
                    await finished.wait()
                if pause.cancelled_caught:
                    await self.ping()

        async with task_group() as tasks:
            tasks.start_soon(show_life)
            try:
                return await work()
            finally:
                finished.set()

    def showing_life(self, payloads: AsyncIterator[T]) -> AsyncIterator[T]:
        """The same payloads. Where the connection idles between them, each is awaited as in `meanwhile`."""

        async def each() -> AsyncIterator[T]:
            while (payload := await self.meanwhile(lambda: anext(payloads, None))) is not None:
                yield payload

        return each() if self.driver.idles_between_batches else payloads

    async def _run(self, statement: Statement, slow: bool) -> Result:
        parameters: list[Any] = []
        if not isinstance(statement, str):
            compiled = statement.compile(dialect=self.flavor.dialect, compile_kwargs={"render_postcompile": True})
            if isinstance(compiled, SQLCompiler):
                values = compiled.params
                parameters = [values[name] for name in compiled.positiontup or ()]
            statement = str(compiled)
        answer = self.driver.run(statement, parameters)
        return await (answer if slow else self.promptly(answer))


def table_at(place: Place, columns: Sequence[str]) -> sa.TableClause:
    """A user's table for SQLAlchemy, its names always quoted."""
    schema, name = (sa.quoted_name.construct(part, True) for part in place)
    return sa.table(name or "", *(sa.column(sa.quoted_name(column, True)) for column in columns), schema=schema)


async def _connect(address: Address) -> tuple[Driver, Flavor]:
    # Each library is imported only when a job needs it.
    if address.url.startswith("sqlite:"):
        from agent.database.drivers.sqlite import SQLiteDriver
        from agent.database.flavors.sqlite import SQLite

        return await SQLiteDriver.connect(address), SQLite()
    if address.url.startswith("postgres"):
        from agent.database.drivers.postgresql import PostgreSQLDriver
        from agent.database.flavors.postgresql import PostgreSQL

        return await PostgreSQLDriver.connect(address), PostgreSQL()
    from agent.database.drivers.odbc import connect

    return await connect(address)
