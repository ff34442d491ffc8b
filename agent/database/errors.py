"""What a database can say no with, besides `Unreachable`."""

from agent.model.errors import AgentError, ConfigError, FileError, Unreachable


class Refused(FileError):
    """The data was refused: a constraint, a trigger, or a value that its column does not take."""


class BadStatement(ConfigError):
    """The SQL is wrong, or names something that does not exist."""


class Busy(AgentError):
    """Another agent, or another job, is loading this table. Nothing is wrong: come back soon."""


_ABOUT_DATA = ("09", "21", "22", "23", "27", "44", "45", "54", "P0")
_ABOUT_SQL = ("0A", "2B", "2D", "3F", "42")


def by_sqlstate(state: str, message: str, database: str) -> AgentError:
    """Sorts an error by its standard code. What is unknown counts as an outage, so no good file fails for it."""
    message = message.rstrip(".")
    if state.startswith(_ABOUT_DATA):
        return Refused(message)
    if state == "42501":
        return Unreachable(f"{database} refused permission: {message}. Grant it to the agent's login.")
    if state.startswith(_ABOUT_SQL):
        return BadStatement(message)
    if state == "55P03":
        return Unreachable(f"{database}: another session holds a lock ({message}). End it, or raise lock_timeout.")
    return Unreachable(f"{database}: {message}. Check the server and the network; nothing is half loaded.")
