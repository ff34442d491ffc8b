"""A file's rows in a table without constraints, from which they move to the target by ordinary SQL.

Upserts go this way, and so does any load in which the database refuses a row and that row must be found.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from decimal import Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from agent.database.connection import Connection, table_at
from agent.database.drivers.base import Place
from agent.database.errors import Refused
from agent.database.ledger import chunks
from agent.model.columns import Column, ColumnType, Kind
from agent.model.errors import AgentError, Unreachable

_ROW = "n"  # a row's number among those sent, from 0
_EXACT = Context(prec=100)


class Stage:
    def __init__(
        self,
        connection: Connection,
        target: Place,
        columns: Sequence[Column],
        keys: Sequence[str],
        takes_merge: bool = False,
    ) -> None:
        self._connection = connection
        self._flavor = flavor = connection.flavor
        self._target = table_at(target, [column.name for column in columns])
        self._columns = columns
        self._keys = keys
        self._takes_merge = takes_merge
        self._staged = [flavor.staged_column(column, f"c{index}") for index, column in enumerate(columns)]
        self._staged.append(flavor.staged_column(Column(_ROW, ColumnType(Kind.INTEGER)), _ROW))
        self._sent = 0
        self._is_indexed = False
        self._magnitudes: dict[int, Decimal] = defaultdict(Decimal)  # sums without regard to sign
        self._sums = {
            index: Decimal(0)
            for index, column in enumerate(columns)
            if flavor.checks_stage and column.type.kind in (Kind.INTEGER, Kind.DECIMAL)
        }

    def encode(self, batch: pa.RecordBatch) -> Any:
        """Runs in a worker thread, on each batch in order."""
        for index in self._sums:
            exact = batch.column(index).cast(pa.decimal256(76, self._columns[index].type.scale or 0))
            self._sums[index] = _EXACT.add(self._sums[index], pc.sum(exact).as_py() or 0)
            self._magnitudes[index] = _EXACT.add(self._magnitudes[index], pc.sum(pc.abs(exact)).as_py() or 0)
        numbers = pa.array(np.arange(self._sent, self._sent + batch.num_rows, dtype=np.int64))
        self._sent += batch.num_rows
        return self._connection.driver.encode(batch.append_column(_ROW, numbers), self._staged)

    async def fill(self, payloads: AsyncIterator[Any]) -> None:
        self._place = await self._flavor.make_stage(self._connection, self._staged)
        self._stage = table_at(self._place, [column.name for column in self._staged])
        await self._flavor.fill_stage(self._connection, self._place, self._staged, payloads)
        if self._flavor.checks_stage:
            await self._check()

    async def take_out_repeats(self, keep_last: bool) -> list[int]:
        """Leaves one row for each key, by the database's own idea of equal. Gives the numbers of the others."""
        number = self._stage.c[_ROW]
        keys = [value for name, value in self._values().items() if name in self._keys]
        if len(keys) == 1:  # several times as quick as ranking, and most files repeat nothing
            distinct = sa.select(sa.func.count(keys[0].distinct()))
            if await self._connection.scalar(distinct, slow=True) == self._sent:
                return []
        rank = sa.func.row_number().over(partition_by=keys, order_by=number.desc() if keep_last else number)
        ranked = sa.select(number, rank.label("place")).subquery("ranked")
        repeats = sa.select(ranked.c[_ROW]).where(ranked.c.place > 1)
        numbers = sorted(int(row[0]) for row in await self._connection.fetch(repeats, slow=True))
        if numbers:
            await self._index()
        for some in chunks(numbers):
            await self._connection.execute(sa.delete(self._stage).where(number.in_(some)), slow=True)
        return numbers

    async def move(self, *where: sa.ColumnElement[bool]) -> None:
        if self._keys and self._takes_merge:
            await self._connection.execute(self._merge_sql(where), slow=True)
            return
        target, values = self._target, self._values()
        new = sa.select(*values.values()).where(*where)
        if self._keys:
            matches = sa.and_(*(target.c[name] == values[name] for name in self._keys))
            changes = {name: value for name, value in values.items() if name not in self._keys}
            if changes:
                await self._connection.execute(sa.update(target).values(changes).where(matches, *where), slow=True)
            new = new.where(~sa.exists(sa.select(sa.literal_column("1")).select_from(target).where(matches)))
        # In the file's order, so that identity columns number the rows as single inserts would.
        if not self._keys:
            new = new.order_by(self._stage.c[_ROW])
        await self._connection.execute(sa.insert(target).from_select(list(values), new), slow=True)

    async def move_what_fits(self, most_refusals: int) -> dict[int, str]:
        """Moves the rows a stretch at a time, halving a stretch that is refused. Gives the reasons by row number."""
        save, restore, release = self._flavor.savepoint_sql()
        await self._index()
        refusals: dict[int, str] = {}
        start, step = 0, 1024
        while start < self._sent and len(refusals) <= most_refusals:
            await self._connection.execute(save)
            try:
                await self.move(self._stage.c[_ROW].between(start, start + step - 1))
                start, step = start + step, step * 2
            except Refused as refusal:
                try:
                    await self._connection.execute(restore)
                except AgentError as error:
                    # A trigger may have ended the whole transaction. Nothing more may run in its name.
                    raise error if isinstance(error, Unreachable) else refusal from None
                if step == 1:
                    refusals[start] = str(refusal)
                    start += 1
                step = max(min(step, self._sent - start) // 4, 1)
            if release:
                await self._connection.execute(release)
        return refusals

    async def drop(self) -> None:
        await self._flavor.drop_stage(self._connection, self._place)

    def _merge_sql(self, where: Sequence[sa.ColumnElement[bool]]) -> str:
        """SQLAlchemy has no MERGE, so it spells only the parts."""
        flavor, values = self._flavor, self._values()

        def spelled(part: sa.ClauseElement) -> str:
            return str(part.compile(dialect=flavor.dialect, compile_kwargs={"literal_binds": True, "asfrom": True}))

        labelled = (value.label(f"c{index}") for index, value in enumerate(values.values()))
        staged = sa.select(*labelled).where(*where).subquery("agent_rows")
        sources = dict(zip(values, staged.c, strict=True))
        matches = sa.and_(*(self._target.c[name] == sources[name] for name in self._keys))
        changes = [f"{flavor.quote(name)} = {spelled(sources[name])}" for name in values if name not in self._keys]
        update = f"WHEN MATCHED THEN UPDATE SET {', '.join(changes)} " if changes else ""
        return (
            f"MERGE INTO {spelled(self._target)} USING {spelled(staged)} ON ({spelled(matches)}) {update}"
            f"WHEN NOT MATCHED THEN INSERT ({', '.join(map(flavor.quote, values))}) "
            f"VALUES ({', '.join(map(spelled, sources.values()))})"
        )

    async def _index(self) -> None:
        if not self._is_indexed:
            await self._flavor.index_stage(self._connection, self._place, _ROW)
            self._is_indexed = True

    def _values(self) -> dict[str, sa.ColumnElement[Any]]:
        return {
            column.name: self._flavor.from_stage(self._stage.c[staged.name], column)
            for column, staged in zip(self._columns, self._staged, strict=False)
        }

    async def _check(self) -> None:
        """Some drivers lose or damage rows and report success."""
        for index, magnitude in self._magnitudes.items():
            if magnitude.adjusted() + (self._columns[index].type.scale or 0) >= self._flavor.max_digits:
                del self._sums[index]  # adding these up would overflow, and fail a good file
        sums = [self._flavor.exact_sum(self._stage.c[f"c{index}"], self._columns[index].type) for index in self._sums]
        query = sa.select(sa.func.count(), *sums).select_from(self._stage)
        count, *totals = (await self._connection.fetch(query, slow=True))[0]
        problems = [f"{self._sent} rows were sent, but {count} arrived"] if count != self._sent else []
        for (index, sent), total in zip(self._sums.items(), totals, strict=True):
            if Decimal(total or 0) != sent:
                problems.append(f"column {self._columns[index].name} sums to {total}, not {sent}")
        if problems:
            raise Unreachable(
                f"{self._connection.driver.name} did not store what it was sent: {problems[0]}. "
                "Nothing was loaded. Update the driver, or try another."
            )
