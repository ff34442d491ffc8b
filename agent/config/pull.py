"""`[jobs.X.pull]`: where a job's files come from."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from agent.config.fields import Duration, Interval, Place, Secret, Section, Texts


class Pull(Section):
    url: str
    password: Secret = None
    key_file: Place | None = None
    passphrase: Secret = None
    host_key: Texts = ()
    known_hosts: Place | None = None
    ca_file: Place | None = None
    every: Interval = 60
    settle: Duration = 30
    after: Literal["keep", "delete", "move"] = "keep"
    move_to: str | None = None
    timeout: Interval = 60

    @field_validator("url")
    @classmethod
    def _names_a_server(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("sftp", "ftp", "ftpes", "ftps") or not parts.hostname:
            raise ValueError("write it like sftp://user@host/folder, or with ftp://, ftpes:// or ftps://")
        return url

    @model_validator(mode="after")
    def _move_has_a_place(self) -> Self:
        if (self.after == "move") != (self.move_to is not None):
            raise ValueError('set after = "move" and move_to together')
        return self
