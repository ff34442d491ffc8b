"""Generated orders: ten typed columns, with quotes, accents and nulls."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = [
    "id bigint",
    "customer_id integer",
    "name varchar(60)",
    "city varchar(40)",
    "ordered date",
    "updated timestamp",
    "amount decimal(12,2)",
    "quantity integer",
    "paid boolean",
    "note varchar(80)",
]
NAMES = ", ".join(column.split()[0] for column in COLUMNS)

_PEOPLE = [
    "Zoë Müller",
    "José García",
    "O'Neil, Pat",
    'Ann "Red" Lee',
    "Søren Holm",
    "Wei Chen",
    "Amara Obi",
    "Tom Hale",
]
_CITIES = ["Zürich", "São Paulo", "Leeds", "Łódź", "Austin", "Tromsø", "Pune", "Québec"]
_NOTES = ["leave at door", "ring twice, then wait", 'the 12" size', "gift", "fragile"]


def batch(first_id, count, seed=0):
    """Typed columns, by name."""
    random = np.random.default_rng([seed, first_id])

    def choose(words, null_share=0):
        return pa.array(words).take(
            pa.array(random.integers(0, len(words), count), mask=random.random(count) < null_share)
        )

    cents = pa.array(random.integers(-50_000, 9_999_999, count)).cast(pa.decimal128(19, 0))
    return {
        "id": pa.array(np.arange(first_id, first_id + count)),
        "customer_id": pa.array(random.integers(1, 900_000, count)),
        "name": choose(_PEOPLE),
        "city": choose(_CITIES, 0.02),
        "ordered": pa.array(random.integers(18_000, 20_800, count).astype("datetime64[D]")),
        "updated": pa.array(random.integers(1_600_000_000, 1_790_000_000, count).astype("datetime64[s]")),
        "amount": cents.view(pa.decimal128(19, 2)),
        "quantity": pa.array(random.integers(1, 500, count), mask=random.random(count) < 0.05),
        "paid": pa.array(random.random(count) < 0.7),
        "note": choose(_NOTES, 0.4),
    }


def lines(columns, delimiter=","):
    """Each row as a line of CSV, quoted only where it must be."""
    fields = []
    for values in columns.values():
        text = values.cast(pa.string()).fill_null("")
        if pa.types.is_string(values.type):
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
            text = pc.if_else(pc.match_substring_regex(text, f'["\n{delimiter}]'), quoted, text)
        fields.append(text)
    return pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, delimiter), "", "\n")


def write(path, rows, first_id=1, seed=0, make=batch, delimiter=","):
    """`make` gives a batch's columns, as `batch` does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for start in range(0, rows, 50_000):
            columns = make(first_id + start, min(50_000, rows - start), seed)
            if not start:
                file.write(delimiter.join(columns).encode() + b"\n")
            text = lines(columns, delimiter)
            file.write(text.buffers()[2][: pc.sum(pc.binary_length(text)).as_py()])
    return path
