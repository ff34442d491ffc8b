"""SQL Server and any other ODBC database, through aioodbc."""

import sys

from agent.database.drivers.base import Address, Driver
from agent.database.flavors.base import Flavor
from agent.model.errors import ConfigError

_GET_MANAGER = {"darwin": "brew install unixodbc", "linux": "sudo apt-get install unixodbc, or dnf install unixODBC"}


async def connect(address: Address) -> tuple[Driver, Flavor]:
    try:
        import pyodbc
    except ImportError as error:
        advice = _GET_MANAGER.get(sys.platform, "see the documentation of your system")
        raise ConfigError(f"database: this needs an ODBC driver manager ({error}). Install one: {advice}.") from None
    # The manager's own pool would keep a closed session alive, and its locks with it.
    pyodbc.pooling = False

    from agent.database.drivers.odbc.products import open_product

    return await open_product(address)
