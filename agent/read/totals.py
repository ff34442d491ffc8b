"""Totals, trailers and closing notes. A label alone proves nothing, since a firm may be called Total."""

import re
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow.compute as pc

from agent.model.errors import FileError
from agent.model.strings import Bytes, Numbers, parts, present, quoted, true_in
from agent.model.text_batch import TextBatch
from agent.read.looks import amount, cell_kind, is_value

COMPARED = 2000  # rows above a row that it is compared with
_LAST_ROWS = 3
_TOTAL_WORD = (
    r"\W*(?:(?:grand|sub|report|overall|net)[- ]?)?(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|somme|suma"
    r"|gesamt|gesamtsumme|gesamtergebnis|zwischensumme|razem|итого|合计|合計)"
)
_ONLY_TOTAL = re.compile(rf"{_TOTAL_WORD}\W*", re.IGNORECASE)
_TOTAL = re.compile(
    rf"{_TOTAL_WORD}(?:\W*|(?P<more>\W.*))"
    r"|(?P<vague>(?:all|overall|result|net|balance|tot|control|checksum)(?:[ :].*)?"
    r"|(?P<mean>average|avg|mean):?|.*\b(?:total|balance)\W*)",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    r"\W*(?:(?:trailer|trlr?|footer|eof|end[ _]of[ _](?:file|report|data)|(?:record|row|line)[ _]?count)[\W\d_]*"
    r"|(?:total|number of) (?:records|rows|lines)\b.*|(?:report )?(?:generated|exported|printed):? (?:on|at|by|\d).*"
    r"|\d+ (?:rows?|records?)(?: affected| selected| exported)?\W*|(?:rows|records|count) ?[:=] ?\d+|page \d+ of \d+)",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"\W*(?:t|tr|z+|9+|end|ctl|control|count|rows|records)\W*", re.IGNORECASE)
_SUBTOTAL = r"(?i)^(?:(?:sub|grand)?[- ]?totals?(?::| .*)?|.* (?:sub)?total:?)$"
_RULE = re.compile(r"[-=_]{3,}")
_REMARK = re.compile(r"^[*#(=]|^--|: ")


def subtotals(batch: TextBatch) -> dict[int, str]:
    """Reasons to reject the totals among the rows. The last row is left to `refuse_footer`."""
    reasons = {}
    for column in batch.columns[:2]:
        data = parts(column)[1]
        if not len(data) or data.max() < ord("A") or not _has_otal(data):
            continue
        labelled = true_in(pc.match_substring_regex(column, _SUBTOTAL))
        if labelled.sum() * 2 > len(batch):
            continue
        usually_filled = [other for other in batch.columns if other.null_count and present(other)[~labelled].all()]
        for turn, row in enumerate(np.flatnonzero(labelled[:-1]).tolist()):
            label = column[row].as_py()
            has_gaps = any(not other[row].is_valid for other in usually_filled)
            is_plain = re.fullmatch(r"(sub|grand)?[- ]?totals?:?", label.lower())
            is_named = is_plain and (has_gaps or is_plain[1])
            if is_named or ((is_plain or has_gaps) and turn < 50 and _sums_neighbours(batch, row)):
                reasons[row] = f"{quoted(label)} marks a totals row. If it is data, set format.skip_footer = 0"
    return reasons


def _has_otal(data: Bytes) -> bool:
    """In any case. Far quicker than a search for the word."""
    lower = data | 32
    return bool(((lower[:-3] == ord("o")) & (lower[1:-2] == ord("t")) & (lower[3:] == ord("l"))).any())


def _sums_neighbours(batch: TextBatch, row: int) -> bool:
    """Whether it holds the sum of the rows just above it, or, as the first row, of those below."""
    cells = batch.row(row)
    if not _is_bare(cells):
        return False
    for cell, column in zip(cells, batch.columns, strict=True):
        if cell_kind(cell) == "number" and (total := amount(cell)):
            others = column[max(row - 200, 0) : row].to_pylist()[::-1] if row else column[1:200].to_pylist()
            sums = list(accumulate(amount(other or "") for other in others))
            if any(abs(some - total) < 0.005 for some in sums[1:]):
                return True
    return False


def refuse_footer(batch: TextBatch, rows_read: int) -> None:
    """Fails a file whose last rows are totals or a trailer, which only a setting may leave out."""
    for row in range(max(len(batch) - _LAST_ROWS, 0), len(batch)):
        cells = [cell.strip() for cell in batch.row(row)]
        if _may_be_footer(cells) and _Row(batch, 0, len(batch), row, rows_read - len(batch) + row).is_footer():
            lines = max([int(batch.lines[-1]), *(reject.line for reject in batch.rejects)]) - batch.lines[row] + 1
            raise FileError(
                f"line {batch.lines[row]} looks like a totals row or a trailer: {quoted(batch.raw(row))}. Set "
                f"format.skip_footer = {lines} to leave it out, format.trailer to check it, or skip_footer = 0 if it "
                "is data."
            )


def any_ends_in_footer(batch: TextBatch, starts: Numbers, ends: Numbers) -> bool:
    """For files that were joined into one batch."""
    firsts = np.repeat(starts, _LAST_ROWS)
    rows = np.maximum((ends[:, None] - np.arange(1, _LAST_ROWS + 1)).ravel(), firsts)
    texts = zip(*(column.take(rows).to_pylist() for column in batch.columns), strict=True)
    return any(
        _may_be_footer(cells) and _Row(batch, first, end, row, row - first).is_footer()
        for first, end, row, cells in zip(
            firsts.tolist(), np.repeat(ends, _LAST_ROWS).tolist(), rows.tolist(), texts, strict=True
        )
    )


def _may_be_footer(cells: Sequence[str | None]) -> bool:
    if not cells[0] or _is_bare(cells) or _total_label(cells) is not None:
        return True
    return not cells[0].isdecimal() and any(words.fullmatch(cells[0].strip()) for words in (_TOTAL, _TRAILER, _RULE))


def _total_label(cells: Sequence[str | None]) -> int | None:
    """Which of the first cells says no more than Total."""
    for at, cell in enumerate(cells[:4]):
        if cell and not cell.isdecimal() and _ONLY_TOTAL.fullmatch(cell):
            return at
    return None


def _is_bare(cells: Sequence[str | None]) -> bool:
    """Whether it holds nothing but numbers and a label."""
    others = (kind for cell in cells if cell and not cell.isdecimal() and (kind := cell_kind(cell)) != "number")
    return next(others, "word") == "word" and next(others, None) is None


class _Row:
    """One of a file's last rows, beside those above it."""

    def __init__(self, batch: TextBatch, start: int, end: int, row: int, rows_above: int) -> None:
        first = max(row - COMPARED, start)
        self._cells = cells = [cell.strip() for cell in batch.row(row)]
        self._above = [column[first:row] for column in batch.columns]
        self._rows_above, self._is_whole = rows_above, rows_above == row - first
        filled = [at for at, cell in enumerate(cells) if cell] or [0]
        self._at = next((at for at in filled if not is_value(cells[at])), filled[0]) if _is_bare(cells) else filled[0]
        self._at = _total_label(cells) or self._at
        self._label = cells[self._at]
        self._labels = [cell.strip() for cell in self._above[self._at].to_pylist() if cell]
        gaps = (not cell and not column.null_count for cell, column in zip(cells, self._above, strict=True))
        self._has_gaps = row > first and any(gaps)
        steps = np.diff(batch.lines[first : row + 1])
        self._is_set_apart = len(steps) > 1 and steps[-1] > steps[:-1].max() and "\n" not in batch.raw(row - 1)
        self._is_bare, self._is_word = _is_bare(cells), not is_value(self._label)
        self._is_out_of_place = self._is_word and bool(self._labels) and all(map(is_value, self._labels[-20:]))
        self._is_last = row == end - 1
        self._is_lone = len(filled) == 1 and self._has_gaps

    def is_footer(self) -> bool:
        cells, label, total = self._cells, self._label, _TOTAL.fullmatch(self._label)
        if label and all(map(_RULE.fullmatch, filter(None, cells))):
            return True
        evidence = self._evidence_of_a_sum()
        if not cells[0] and not self._above[0].null_count and evidence >= (6 if self._is_word else 1):
            return True
        if self._is_word and label in self._labels and not total:
            return False
        if self._at and cells[0]:  # an id comes first, as in any row
            return evidence >= (1 if total and not total["vague"] else 8)
        return self._is_trailer() or (self._is_total(total, evidence) if total else self._is_unlike_rows(evidence))

    def _is_trailer(self) -> bool:
        label, labels, rest = self._label, self._labels, list(filter(None, self._cells[self._at + 1 :]))
        counts = any(cell.isdecimal() and len(cell) < 19 and 0 <= int(cell) - self._rows_above <= 2 for cell in rest)
        if _TRAILER.fullmatch(label):
            if label.isalpha() and not label.isupper():  # a trailer is also a thing to sell
                return self._is_last and all(map(is_value, rest)) and (counts or self._is_lone or self._is_out_of_place)
            return counts or self._is_bare or self._has_gaps
        if self._at or not self._is_bare or not _COUNTED.fullmatch(label):
            return False
        if label.isupper() and len(label) > 2:
            return counts or self._is_lone
        is_record_type = len(set(labels)) == 1 < len(labels) and label not in labels
        return counts and (is_record_type or (self._is_word and all(len(other) != len(label) for other in labels)))

    def _is_total(self, label: re.Match[str], evidence: int) -> bool:
        if label["vague"]:
            stands_out = self._has_gaps and (self._is_out_of_place or not self._cells[0]) and not self._is_lone
            is_average = bool(label["mean"]) and len(self._labels) > 2 and self._is_average()
            return self._is_bare and (evidence > 0 or is_average or stands_out)
        if label["more"]:  # "Total Wine" or "Total for March"
            says_so = label["more"].lstrip().startswith((":", "(", "for "))
            stands_out = says_so or self._is_out_of_place or self._is_set_apart
            return evidence > 0 or (self._is_bare and self._has_gaps and stands_out)
        return evidence > 0 or self._has_gaps or (self._is_bare and self._could_be_a_sum())

    def _is_unlike_rows(self, evidence: int) -> bool:
        """Under a label that says nothing: a closing note, or a sum that is too exact to be chance."""
        label, labels = self._label, self._labels
        if not self._is_bare or len(labels) < 2 or not label:
            return False
        if self._is_lone and self._is_word:
            is_remark = bool(_REMARK.search(label)) and not any(map(_REMARK.search, labels))
            is_sentence = label.count(" ") > 2 + max(other.count(" ") for other in labels)
            return self._is_set_apart or is_remark or (label[0].isupper() and is_sentence)
        if self._is_out_of_place and self._has_gaps and label[0].isupper() and not re.search(r"\d", label):
            return True
        if self._is_set_apart or self._is_out_of_place:
            return evidence >= 4
        return evidence >= 6 if self._has_gaps else self._is_word and evidence >= 7

    def _numbers(self) -> list[tuple[float, int]]:
        cells = enumerate(self._cells)
        return [(amount(cell), at) for at, cell in cells if at >= max(self._at, 1) and cell_kind(cell) == "number"]

    def _is_average(self) -> bool:
        columns = [(size, self._amounts(at)) for size, at in self._numbers()]
        return bool(columns) and all(
            others and abs(sum(others) / len(others) - size) < 0.05 for size, others in columns
        )

    def _amounts(self, at: int, count: int = COMPARED) -> list[float]:
        return [amount(cell) for cell in self._above[at][-count:].to_pylist() if cell]

    def _could_be_a_sum(self) -> bool:
        columns = [(size, self._amounts(at)) for size, at in self._numbers()]
        return not columns or any(not others or size >= max(others) or min(others) < 0 for size, others in columns)

    def _evidence_of_a_sum(self) -> int:
        """How many digits and different terms the sums in the row have. 0 if it has none."""
        numbers, found = self._numbers(), []
        for size, at in numbers:
            nearest = self._amounts(at, 8)
            if not size or (nearest and min(nearest) >= 0 and sum(nearest) > size + 0.005):
                continue
            others = self._amounts(at)
            if len(others) > 1 and others != [1, 2] and abs(sum(others) - size) < 0.005:  # 3 is also the next id
                found.append(len(f"{abs(size):.2f}".replace(".", "").strip("0")) + len(set(others) - {0}))
            elif not self._is_whole and others and min(others) >= 0 and size > sum(others) > 0:
                found.append(len(set(others)))  # only the end of a long file is at hand
        # One column in many adds up by chance more often.
        return sum(found) if len(found) * 2 > len(numbers) else min(sum(found), 6)
