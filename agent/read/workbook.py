"""An .xlsx file's size, checked before a sheet is loaded whole: running out of memory there ends the process."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

from agent.model.errors import FileError

MAX_WORKBOOK = 200 << 20
MAX_UNPACKED = 2 << 30
MAX_CELLS = 30_000_000
_ROW = re.compile(rb' r="[A-Z]{1,3}(\d+)"')
_FILLED = re.compile(rb' r="([A-Z]{1,3})\d+"[^>]*+(?<!/)>(?!</)')


def check_size(data: bytes, name: str | None) -> None:
    """Of the whole workbook, and of the named sheet."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        if {"xl/workbook.bin", "content.xml"} & set(book.namelist()):  # nothing tells how large their sheets are
            raise FileError("it is an .xlsb or .ods workbook, which is not read. Have it saved as .xlsx or CSV.")
        if sum(entry.file_size for entry in book.infolist()) > MAX_UNPACKED:
            raise FileError(
                f"it unpacks to over {MAX_UNPACKED >> 30} GB, the limit for a workbook. Have it sent as CSV."
            )
        path = _sheet_path(book, name) if name else None
        if path is None:
            return
        columns: set[bytes] = set()
        last_row, rest = 0, b""
        with book.open(path) as sheet:
            while text := rest + (more := sheet.read(1 << 20)):
                cut = text.rfind(b"row>") + 4 if more and b"row>" in text else len(text)
                text, rest = text[:cut], text[cut:]
                # Cells that only have a style take no room, however far out they lie.
                columns.update(_FILLED.findall(text))
                end = max(text.rfind(b"v>"), text.rfind(b"is>"))
                if end > 0 and (found := _ROW.match(text, text.rfind(b' r="', 0, end))):
                    last_row = max(last_row, int(found[1]))
                width = max(map(_index, columns), default=0) + 1
                if width * last_row > MAX_CELLS:
                    raise FileError(
                        f"sheet {name} spans {last_row:,} rows of {width:,} columns or more, and the limit is "
                        f"{MAX_CELLS:,} cells. Have it sent as CSV."
                    )


def _index(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _sheet_path(book: zipfile.ZipFile, name: str) -> str | None:
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(book.namelist()):
        return None
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if sheet.get("name") == name:
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            path = posixpath.normpath(posixpath.join("xl", targets[link])).lstrip("/")
            return path if path in book.namelist() else None
    return None
