"""`[jobs.X.pull]`: where a job's files come from."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, field_validator, model_validator

from agent.config.fields import Duration, Interval, Place, Secret, Section, Texts

_PORTS = {"sftp": 22, "ftp": 21, "ftpes": 21, "ftps": 990}


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    user: str
    password: str | None = field(repr=False)
    folder: str  # absolute, or relative to where the login starts

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        folder = self.folder if self.folder.startswith("/") else "" if self.folder == "." else f"/~/{self.folder}"
        return f"{self.scheme}://{self.user}@{host}{port}{folder}"


class Pull(Section):
    url: str = Field(repr=False)
    password: Secret = None
    key_file: Place | None = None
    passphrase: Secret = None
    host_key: Texts = ()
    known_hosts: Place | None = None
    ca_file: Place | None = None
    certificate: Texts = ()
    every: Interval = 60
    settle: Duration = 30
    after: Literal["keep", "delete", "move"] = "keep"
    move_to: str | None = None
    timeout: Interval = 60
    connections: int = Field(default=4, ge=1, le=32)
    one_at_a_time: bool = False
    old_algorithms: bool = False
    active: bool = False

    @cached_property
    def address(self) -> Address:
        parts = urlsplit(self.url)
        path = unquote(parts.path, errors="surrogateescape")
        folder = path[2:].lstrip("/") if f"{path}/".startswith("/~/") else path
        return Address(
            parts.scheme,
            parts.hostname or "",
            parts.port or _PORTS[parts.scheme],
            unquote(parts.username or "anonymous"),
            self.password if parts.password is None else unquote(parts.password),
            posixpath.normpath(folder),
        )

    @field_validator("url")
    @classmethod
    def _names_a_server(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in _PORTS and parts.hostname and parts.port != 0
        except ValueError:  # its message can quote a part of the password
            valid = False
        if not valid or re.search("[?#]", url):
            raise ValueError(
                "write it like sftp://user@host:22/folder, or with ftp://, ftpes:// or ftps://. "
                "Put a password in password, and write ? as %3F and # as %23"
            )
        if parts.scheme == "sftp" and not parts.username:
            raise ValueError("name the user, as in sftp://user@host/folder")
        return url

    @field_validator("host_key")
    @classmethod
    def _are_fingerprints(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}=?", key) for key in keys):
            raise ValueError('write it like "SHA256:" and 43 characters. Without it, `agent check` shows the key')
        return tuple(key.rstrip("=") for key in keys)

    @field_validator("certificate")
    @classmethod
    def _are_digests(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        digests = [text.lower().removeprefix("sha256:").replace(":", "") for text in given]
        if not all(re.fullmatch("[0-9a-f]{64}", digest) for digest in digests):
            raise ValueError('write it like "SHA256:" and 64 hex digits. Without it, `agent check` shows the digits')
        return tuple(f"SHA256:{digest}" for digest in digests)

    @field_validator("move_to")
    @classmethod
    def _is_another_folder(cls, folder: str) -> str:
        if posixpath.normpath(folder) == "." or re.search(r"[{\x00-\x1f]", folder):
            raise ValueError('name another folder at the vendor, such as "done" or "/archive", with no placeholders')
        return folder

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.after == "move") != (self.move_to is not None):
            raise ValueError('set after = "move" and move_to together')
        if self.password is not None and urlsplit(self.url).password is not None:
            raise ValueError("url holds a password and password is set too. Remove one")
        address = self.address
        if address.scheme == "sftp" and address.password is None and not self.key_file:
            raise ValueError("sftp:// needs a way to log in. Set password or key_file")
        if address.scheme != "sftp" and re.search(r"[\r\n\0]", f"{address.user}{address.password}{address.folder}"):
            raise ValueError("FTP cannot send a line break in a user, password or folder. Remove it")
        return self
