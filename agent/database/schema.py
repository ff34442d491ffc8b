"""The ledger's tables, their format version, and making or migrating them."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import sqlalchemy as sa

from agent.database.connection import Connection
from agent.database.drivers.base import Place
from agent.database.errors import Busy
from agent.database.flavors.base import Declared, Flavor
from agent.model.errors import ConfigError

VERSION = 1
# From a version to the next, within the transaction that then records the new number.
MIGRATIONS: dict[int, Callable[[Connection, "Tables"], Awaitable[None]]] = {}


def key(*parts: object) -> str:
    """Stands for names in indexes, which are short on some databases and ignore letter case on others."""
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


class _Moment(Declared):
    cache_ok = False

    def __init__(self, flavor: Flavor) -> None:
        super().__init__(flavor.ledger_moment)
        self.flavor = flavor  # named as the argument, by which SQLAlchemy copies a type

    def column_expression(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return self.flavor.read_moment(column)


class Tables:
    def __init__(self, flavor: Flavor, schema: str | None) -> None:
        self.exist = True
        self.schema = schema
        metadata = sa.MetaData()
        text, moment, digest, word = (
            Declared(flavor.ledger_text),
            _Moment(flavor),
            sa.String(32),
            sa.String(20),
        )

        def table(name: str, *indexes: str, **columns: Any) -> sa.Table:
            place = flavor.place(self.name_of(name))
            first = next(iter(columns)) if name != "file_import_reject" else None
            made = sa.Table(
                place.name,
                metadata,
                *(
                    sa.Column(column, type, primary_key=column == first, autoincrement=False)
                    for column, type in columns.items()
                ),
                schema=place.schema,
            )
            for number, indexed in enumerate(indexes, 1):
                sa.Index(f"{place.name}_ix{number}", *(made.c[column] for column in indexed.split()))
            return made

        self.version = table("file_import_version", version=sa.Integer)
        self.imports = table(
            "file_import",
            "name_key",  # a name's history
            "sha256",  # copies under other names
            "size",  # whether a large file could be a copy, before it is hashed
            "job_key status",  # what is failed or held
            "job_key import_date",  # the status command, and a large folder's first scan
            "table_key name_time",  # the newest name date that a table has had
            id=sa.BigInteger,
            job=text,
            target_table=text,
            file_name=text,
            status=word,
            size=sa.BigInteger,
            sha256=sa.String(64),
            file_date=sa.Date,
            import_date=moment,
            record_count=sa.BigInteger,
            reject_count=sa.BigInteger,
            error_message=text,
            moved_to=text,
            file_mtime=sa.BigInteger,
            name_time=word,
            is_latest=sa.SmallInteger,
            is_kept_out=sa.SmallInteger,
            has_import_id=sa.SmallInteger,
            settings=word,
            job_key=digest,
            table_key=digest,
            name_key=digest,
        )
        self.rejects = table(
            "file_import_reject",
            "import_id",
            import_id=sa.BigInteger,
            line=sa.BigInteger,
            column_name=text,
            reason=text,
            raw=text,
            member=text,
        )
        self.actions = table(
            "file_import_action",
            "job_key status",
            "import_id",
            action_key=digest,
            import_id=sa.BigInteger,
            job=text,
            kind=word,
            fired_on=word,
            status=word,
            attempts=sa.Integer,
            error_message=text,
            created_at=moment,
            ordinal=sa.Integer,
            settings=word,
            facts=text,
            job_key=digest,
        )
        self.notes = table("file_import_note", note_key=digest, kind=word, subject=text, content=text)

    def name_of(self, table: str) -> str:
        return f"{self.schema}.{table}" if self.schema else table


async def open_ledger(connection: Connection) -> Tables:
    tables = Tables(connection.flavor, connection.address.ledger_schema)
    version = await _version(connection, tables)
    if version == VERSION:
        return tables
    if not connection.address.create:
        if version:
            raise ConfigError(f"The ledger in {connection.driver.name} has an older format. Run `agent once` first.")
        tables.exist = False
        return tables
    while True:
        try:
            await connection.begin(key("ledger", tables.schema))
            break
        except Busy:  # agents that start together on an empty database take turns
            await connection.rollback()
            await anyio.sleep(0.05)
    version = await _version(connection, tables)
    if version is None:
        await _create(connection, tables)
    for step in range(version or VERSION, VERSION):
        await MIGRATIONS[step](connection, tables)
        await connection.execute(sa.update(tables.version).values(version=step + 1))
    await connection.commit()
    return tables


async def _version(connection: Connection, tables: Tables) -> int | None:
    describe, where = connection.flavor.describe, connection.driver.name
    if not await describe(connection, tables.name_of("file_import_version")):
        found = await describe(connection, tables.name_of("file_import"))
        if found and "name_key" not in (column.name.lower() for column in found.columns):
            raise ConfigError(
                f"{where} has a file_import table that is not the agent's. Set ledger_schema to another schema."
            )
        return None
    version = await connection.scalar(sa.select(tables.version.c.version))
    if version is not None and int(version) > VERSION:
        raise ConfigError(
            f"The ledger in {where} has format {version}, and this agent knows only up to {VERSION}. Upgrade the agent."
        )
    return None if version is None else int(version)


async def _create(connection: Connection, tables: Tables) -> None:
    flavor = connection.flavor
    if tables.imports.schema:
        await flavor.make_schema(connection, tables.imports.schema)
    for table in (tables.version, tables.imports, tables.rejects, tables.actions, tables.notes):
        # Where DDL commits by itself, an agent killed here leaves a table that may lack its indexes.
        if await flavor.describe(connection, flavor.full_name(Place(table.schema, table.name))):
            if table is tables.version or await connection.scalar(sa.select(sa.func.count()).select_from(table)):
                continue
            await connection.execute(sa.schema.DropTable(table))
        await connection.execute(sa.schema.CreateTable(table))
        for index in sorted(table.indexes, key=lambda index: str(index.name)):
            await connection.execute(sa.schema.CreateIndex(index))
        await flavor.finish_ledger_table(connection, table)
        if table is tables.imports:
            await flavor.make_id_source(connection, table)
    await connection.execute(sa.insert(tables.version).values(version=VERSION))
