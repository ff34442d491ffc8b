"""A load tries the quick way first. When that does not do, it rolls back and starts over, knowing more."""

from dataclasses import dataclass, field

from agent.database.errors import Busy
from agent.load.arrival import Arrival
from agent.model.errors import FileError


class Again(Busy):
    """The tactics have changed."""


@dataclass(slots=True)
class Tactics:
    survey: set[Arrival] = field(default_factory=set)  # read these whole before choosing types
    careful: bool = False  # find the rows that the database refuses
    failures: dict[Arrival, FileError] = field(default_factory=dict)
    would_empty: bool = False
    keeps_text: bool = False  # columns that have had no value yet cannot be retyped, as under a view
    made_table: bool = False  # on a database that cannot roll that back
