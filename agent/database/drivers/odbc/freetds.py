"""Microsoft's connection options, said to FreeTDS.

FreeTDS verifies a certificate only if its configuration file names whom to trust; a connection string cannot. So each
server gets a section in a file of this process's own, which holds no secret.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from agent.model.errors import ConfigError, Unreachable

_sections: dict[str, str] = {}


def is_driver(name: str) -> bool:
    return "freetds" in name.lower() or "tdsodbc" in name.lower()


def translate(given: dict[str, str], host: str, port: int | None) -> dict[str, str]:
    options = dict(given)
    for key in ("authentication", "hostnameincertificate", "servercertificate"):
        if key in options:
            raise ConfigError(f"database: FreeTDS has no {key} option. Use Microsoft's ODBC Driver 18.")
    if options["encrypt"].lower() == "strict":
        raise ConfigError("database: Encrypt=strict needs Microsoft's ODBC Driver 18. Use that, or Encrypt=yes.")
    del options["server"]
    encrypted, trusting = options.pop("encrypt") == "yes", options.pop("trustservercertificate") == "yes"
    authority = options.pop("ca_file", "system")
    if not authority.isprintable() or (authority != "system" and not os.path.isfile(authority)):
        raise ConfigError(f"database: ca_file {authority!r} is not a file. Give its full path.")
    host, _, instance = host.partition("\\")
    settings = {"host": host, "tds version": "7.4", "encryption": "require" if encrypted else "request"}
    settings |= {"instance": instance} if instance and not port else {"port": str(port or 1433)}
    if encrypted and not trusting:
        settings |= {"ca file": authority, "check certificate hostname": "yes"}
    return {"servername": _section(settings), "clientcharset": "UTF-8"} | options


def _section(settings: dict[str, str]) -> str:
    body = "".join(f"\t{key} = {value}\n" for key, value in settings.items())
    name = f"agent-{hashlib.sha256(body.encode()).hexdigest()[:16]}.invalid"
    _sections[name] = body
    try:
        path, users_own = _file()
        # Written at each connect, because cleaners empty the temporary folder under a long run.
        path.parent.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(".new")
        draft.write_bytes(users_own + "".join(f"\n[{name}]\n{body}" for name, body in _sections.items()).encode())
        draft.replace(path)
    except OSError as error:
        raise Unreachable(f"Cannot write the settings for FreeTDS: {error}. Check the temporary folder.") from None
    return name


@cache
def _file() -> tuple[Path, bytes]:
    """The file, and what the one that it takes the place of said."""
    users_own = b""
    with suppress(KeyError, OSError):
        users_own = Path(os.environ["FREETDSCONF"]).read_bytes()
    path = Path(tempfile.mkdtemp(prefix="agent-"), "freetds.conf")
    atexit.register(shutil.rmtree, path.parent, ignore_errors=True)
    os.environ["FREETDSCONF"] = str(path)
    return path, users_own
