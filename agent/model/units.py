"""Durations and sizes as people write them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"
_BYTES = ["B", "KB", "MB", "GB", "TB"]


def parse_duration(text: str) -> float:
    """Seconds, from "500ms", "5s", "1h30m" or a bare number of seconds."""
    spelled = text.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", spelled):
        return float(spelled)
    if not re.fullmatch(f"(?:{_AMOUNT})+", spelled):
        raise ValueError(f'"{text}" is not a duration. Write it like "500ms", "5s", "30m", "1h30m" or "2d"')
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, spelled))


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)


def parse_size(text: str) -> int:
    """Bytes, from "512MB" or "4GB". A kilobyte is 1,024 bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?", text.strip().upper())
    if not found:
        raise ValueError(f'"{text}" is not a size. Write it like "512MB" or "4GB"')
    return int(float(found[1]) * 1024 ** _BYTES.index((found[2] or "") + "B"))


def format_size(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, len(_BYTES) - 1)
    return f"{size / 1024**power:.{1 if power else 0}f} {_BYTES[power]}"
