"""HOST:PORT as people write it."""

import re


def split_address(text: str) -> tuple[str, int]:
    """From "9100" (on loopback), "db:5432" or "[::1]:9100"."""
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]:|([\w.-]+):)?([0-9]{1,5})", text.strip())
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError(f'"{text}" is not an address. Write it like "9100", "0.0.0.0:9100" or "[::1]:9100"')
    return found[1] or found[2] or "127.0.0.1", int(found[3])
