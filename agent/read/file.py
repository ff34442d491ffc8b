"""Any supported file as batches of text."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

from agent.config.format import Format
from agent.model.batches import Source
from agent.model.columns import name_key
from agent.model.errors import FileError
from agent.model.strings import quoted
from agent.model.text_batch import Layout, TextBatch
from agent.read.blocks import Blocks
from agent.read.cells import joined
from agent.read.containers import Member, members
from agent.read.delimited import read_delimited, split_line
from agent.read.fixed import cut_line, read_fixed
from agent.read.header import Expected
from agent.read.intruders import tidy
from agent.read.kinds import file_type
from agent.read.totals import COMPARED, refuse_footer


def read_file(source: Source, format: Format, expected: Expected) -> Generator[TextBatch, None, None]:
    """At least one batch. Every batch has the fields of the first, in the same order."""
    layout: Layout | None = None
    index = 0
    with closing(members(source, format)) as found:
        for member in found:
            try:
                for batch in _read_member(member, source.name, format, expected):
                    layout = layout or batch.layout
                    batch = _in_order_of(layout, batch)
                    rejects = [reject._replace(member=member.name) for reject in batch.rejects]
                    yield replace(batch, member=member.name, rejects=rejects, index=index)
                    index += 1
            except FileError as error:
                if member.name is None:
                    raise
                raise FileError(f"member {member.name}: {error} format.members chooses the members to load.") from None


def _read_member(member: Member, name: str, format: Format, expected: Expected) -> Iterator[TextBatch]:
    kind = file_type(member.name or name, format)
    footer_lines = (format.skip_footer or 0) + (format.trailer is not None)
    footer: list[list[str]] = []
    if kind == "excel":
        from agent.read.excel import read_sheet

        batches = read_sheet(member.read, format, expected, footer_lines, footer)
    else:
        blocks = Blocks(member.read, format.encoding, footer_lines)
        batches = (read_fixed if kind == "fixed" else read_delimited)(blocks, format, expected)
    # One batch is held back, so that the last one that has rows is known to be the last.
    tidied = (tidy(batch, format, has_types=bool(expected.names)) for batch in batches)
    before, held = None, next(tidied)
    rows = len(held)
    for batch in tidied:
        rows += len(batch)
        if len(batch) or batch.rejects:
            yield held
            before, held = held, batch
    if format.skip_footer is None and format.trailer is None:
        refuse_footer(joined(before, held) if before and len(held) < COMPARED else held, rows)
    if format.trailer is None:
        yield held
        return
    if kind != "excel":
        footer = [_trailer_fields(line, held.layout, format) for line in blocks.footer]
    fields, start = footer[-1] if footer else [""], format.trailer.starts_with
    if start and not (held.layout.delimiter or "").join(fields).startswith(start):
        raise FileError(
            f"its last line starts with {quoted(fields[0])}, not with format.trailer's {quoted(start)}. "
            "The file may be cut short."
        )
    yield replace(held, trailer=fields)


def _trailer_fields(line: bytes, layout: Layout, format: Format) -> list[str]:
    if layout.type == "csv":
        return split_line(line, layout)
    widths = format.trailer.widths if format.trailer else None
    return cut_line(line, format.model_copy(update={"widths": widths or format.widths}))


def _in_order_of(layout: Layout, batch: TextBatch) -> TextBatch:
    if batch.layout.names == layout.names:
        return batch
    wanted, found = ([name_key(name) for name in names] for names in (layout.names, batch.layout.names))
    if wanted == found:
        return batch
    if sorted(wanted) != sorted(found) or len(set(found)) < len(found):
        raise FileError(f"its columns ({', '.join(batch.layout.names[:8])}) are not those of the first member.")
    return replace(batch, columns=[batch.columns[found.index(name)] for name in wanted])
