"""A text file as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from agent.model.errors import FileError
from agent.model.strings import Numbers, from_parts

BLOCK = 1 << 20
MAX_CELLS = 4 << 20  # in a block; only blank lines can make more
MAX_ROW = 16 << 20
_SIGNATURES = {
    b"PK\x03\x04": "a zip file or an Excel workbook. Name it .zip or .xlsx",
    b"\x1f\x8b": "a gzip file. Name it .gz",
    b"\x28\xb5\x2f\xfd": "a zstd file. Name it .zst",
    b"BZh91AY&SY": "a bzip2 file. Name it .bz2",
    b"\xd0\xcf\x11\xe0": "an Excel workbook or another Office file. Name a workbook .xls",
    b"%PDF-": "a PDF document. Have the data sent as CSV or Excel",
    b"-----BEGIN PGP": "encrypted with PGP. Decrypt it first",
}
_MARKUP = re.compile(
    rb"\s*(?:<!--.*?-->\s*)?<(!doctype|html|head|body|title|h1|table|div|meta|\?xml)[\s>]", re.I | re.S
)
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_CONTROL = bytes([*range(9), *range(14, 26)])


def line_ends(data: bytes) -> Numbers:
    """The position after each LF, CRLF or lone CR."""
    codes = np.frombuffer(data, np.uint8)
    ends = codes == 10
    if b"\r" in data:
        returns = np.flatnonzero(codes == 13)
        ends[returns[~ends.take(returns + 1, mode="clip")]] = True
    return np.flatnonzero(ends) + 1


class Blocks:
    """Gives each block once. The last lines are kept back as `footer`, and a reader may hand back an unfinished row."""

    def __init__(self, read: Callable[[int], bytes], encoding: str, footer_lines: int) -> None:
        self.size = BLOCK
        self.line = 1  # of the next block's start; its reader moves this on
        self.ended = False
        self.footer: list[bytes] = []
        self._read, self._encoding, self._footer_lines = read, encoding, footer_lines
        # Arrow wants UTF-8, so that is only checked, and every other encoding is decoded.
        self._decoder = None if _is_utf8(encoding) else codecs.getincrementaldecoder(encoding)()
        self._rest = b""
        self._started = False

    def hand_back(self, data: bytes) -> None:
        self._rest = data + self._rest

    def next(self) -> bytes:
        """Whole lines, each with its line break. Only the last block can be empty."""
        data = self._rest
        while not self.ended:
            data += self._more(data)
            if self.ended:
                break
            if cut := self._last_cut(data):
                self._rest = data[cut:]
                return self._checked(data[:cut])
            if len(data) > MAX_ROW:
                if data.strip():
                    raise FileError(
                        f"line {self.line} is longer than {MAX_ROW >> 20} MB, which is the limit for a row."
                    )
                self.line, data = self.line + len(line_ends(data)), b""
        self._rest = b""
        data = self._checked(data).rstrip(b"\r\n").removesuffix(b"\x1a")
        if self._footer_lines and not self.footer:
            cut = self._footer_start(data)
            data, self.footer = data[:cut], data[cut:].rstrip().splitlines()
        return data + b"\n" if data and not data.endswith(b"\n") else data

    def _more(self, before: bytes) -> bytes:
        size = max(self.size, len(before))
        data = self._read(size)
        self.ended = len(data) < size
        is_first, self._started = not self._started, True
        if is_first:
            _refuse_other_kinds(data)
        if self._decoder:
            try:
                data = self._decoder.decode(data, self.ended).encode()
            except UnicodeError as error:
                raise self._undecodable(before, error) from None
        if is_first:
            data = data.removeprefix(codecs.BOM_UTF8)
            _refuse_other_text(data[:4096])
        return data

    def _last_cut(self, data: bytes) -> int:
        if self._footer_lines:
            return self._footer_start(data.rstrip(b"\x1a\r\n")[: _line_start(data, len(data) - 1)])
        # The last byte stays, since it may be half of a CRLF, and so that the last block holds the last row.
        return _line_start(data, len(data[-4096:].rstrip()) + max(len(data) - 4096, 0) - 1)

    def _footer_start(self, data: bytes) -> int:
        start = len(data.rstrip())
        for _ in range(self._footer_lines):
            end = start - 2 if data.endswith(b"\r\n", 0, start) else start - 1
            start = _line_start(data, end)
            if not start:
                break
        return start

    def _checked(self, data: bytes) -> bytes:
        if not _is_valid(data):
            try:
                data.decode()  # only to learn where
            except UnicodeError as error:
                raise self._undecodable(b"", error) from None
        return data

    def _undecodable(self, before: bytes, error: UnicodeError) -> FileError:
        what = "it"
        if isinstance(error, UnicodeDecodeError):
            before += error.object[: error.start].decode(error.encoding, "replace").encode()
            what = f"line {self.line + len(line_ends(before))} has the byte 0x{error.object[error.start]:02X}, which"
        return FileError(
            f'{what} is not {self._encoding} text. Set format.encoding to the file\'s own, such as "cp1252" or '
            '"utf-16", unless it is a binary file.'
        )


def all_in_utf8(files: Sequence[bytes], encoding: str) -> list[bytes]:
    try:
        if not (_is_utf8(encoding) and _is_valid(b"\n".join(files))):
            files = [data.decode(encoding).encode() for data in files]
        return [data.removeprefix(codecs.BOM_UTF8) for data in files]
    except UnicodeError:
        raise FileError(f"it is not {encoding} text. Set format.encoding to the file's own.") from None


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _is_valid(data: bytes) -> bool:
    """As UTF-8. Several times as quick as decoding it."""
    try:
        from_parts(np.array([0, len(data)]), data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _line_start(data: bytes, before: int) -> int:
    """The start of the last line that begins at or before this position."""
    before = max(before, 0)
    start = data.rfind(b"\n", 0, before) + 1
    after_return = data.rfind(b"\r", start, before) + 1
    if after_return and data[after_return : after_return + 1] == b"\n":
        after_return = data.rfind(b"\r", start, after_return - 1) + 1
    return max(start, after_return)


def _refuse_other_kinds(start: bytes) -> None:
    if not start:
        raise FileError("it is empty (0 bytes). A file with no rows still needs its header.")
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            raise FileError(f"it is binary, not text: {kind}.")


def _refuse_other_text(start: bytes) -> None:
    if len(start) - len(start.translate(None, _CONTROL)) > max(len(start) // 5, 2):
        raise FileError('it is a binary file, not text. If it is UTF-16 text, set format.encoding = "utf-16".')
    if found := _MARKUP.match(start):
        kind = "an XML document" if found[1].startswith(b"?") else "an HTML page"
        raise FileError(f"it is {kind}, not a table: perhaps a server's error page. Have the file sent again.")
    if _JSON.match(start):
        raise FileError("it is JSON, not a table: perhaps a server's error message. Have the file sent as CSV.")
