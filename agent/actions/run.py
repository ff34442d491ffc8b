"""The `run` action: a program with a list of arguments, never a shell."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import anyio

from agent.config.actions import Action
from agent.model.errors import ActionError
from agent.model.placeholders import PLACEHOLDER, Values, fill, spell
from agent.model.text import redact

_KEPT_BYTES = 64 * 1024
_SHOWN_CHARACTERS = 1000
# Programs that read an argument as code, and the option after which they do.
_INTERPRETERS = {
    r"(ba|da|z|k|a|c|tc|fi)?sh": r"-[a-z]*c[a-z]*",
    r"pythonw?[\d.]*|py": r"-[a-zA-Z]*c",
    r"perl|ruby|node": r"-[a-z]*[eE]|--eval",
}
_PLAIN = re.compile(r"[\w.:/+=@,-]*")
_PLAIN_WINDOWS = re.compile(r"[\w.:/\\+-]*")
_SPECIAL_TO_CMD = re.compile(r'["%!^&|<>\r\n]')


class _Program(asyncio.SubprocessProtocol):
    """Tells when the program itself ends. `Process.wait` would also wait for anything that it left running."""

    def __init__(self) -> None:
        self.output = b""
        self.exited = anyio.Event()
        self.drained = anyio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output = (self.output + data)[-_KEPT_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run(action: Action, values: Values, cwd: Path) -> None:
    assert action.run
    name = action.run[0]
    environment = _own_environment() | {key: fill(value, values) for key, value in action.env.items()}
    path = _find(name, cwd, environment)
    arguments = _arguments([path, *action.run[1:]], values)
    try:
        with anyio.CancelScope(shield=True):  # or a cancel could leave a program that nobody knows of
            process, program = await asyncio.get_running_loop().subprocess_exec(
                _Program, path, *arguments, cwd=cwd, env=environment, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            )  # fmt: skip
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise ActionError(redact(f"Cannot start {name} in {cwd}: {why}. Check the action's run.")) from None
    try:
        await program.exited.wait()
        if code := process.get_returncode():
            with anyio.move_on_after(0.5):
                await program.drained.wait()
            raise ActionError(_failure(name, code, program.output))
    finally:
        if not program.exited.is_set():
            _kill_tree(process.get_pid())
            with anyio.move_on_after(2, shield=True):
                await program.exited.wait()
        process.close()


def _own_environment() -> dict[str, str]:
    environment = dict(os.environ)
    if getattr(sys, "frozen", False):  # PyInstaller points this at its own libraries, which break other programs
        environment.pop("LD_LIBRARY_PATH", None)
        if original := environment.pop("LD_LIBRARY_PATH_ORIG", None):
            environment["LD_LIBRARY_PATH"] = original
        environment = {key: value for key, value in environment.items() if not key.startswith("_PYI_")}
    return environment


def _find(name: str, cwd: Path, environment: dict[str, str]) -> str:
    if os.path.dirname(name):
        return str(cwd / name)  # Windows would look beside the agent, not in `cwd`
    if found := shutil.which(name, path=environment.get("PATH")):
        return os.path.abspath(found)
    raise ActionError(f'There is no program "{name}" on the PATH. Give its path in run, such as "./{name}".')


def _arguments(argv: Sequence[str], values: Values) -> list[str]:
    """Fills the placeholders, and refuses a value that the program would take for an option or for code."""
    arguments = []
    for index, template in enumerate(argv[1:], 1):
        argument = fill(template, values)
        if argument.startswith("-") and not template.startswith("-") and "--" not in argv[:index]:
            raise ActionError(
                redact(f'"{argument}" was not passed to {argv[0]}, which would take it for an option. ')
                + 'Use {path}, or put "--" before it in run.'
            )
        for found in PLACEHOLDER.finditer(template):
            if found[1] in values and _could_run(spell(found, values), argv[:index]):
                raise ActionError(
                    redact(f'"{spell(found, values)}" was not passed to {argv[0]}, which could run it as code. ')
                    + f'Pass it in the environment: env = {{ VALUE = "{found[0]}" }}.'
                )
        arguments.append(argument)
    return arguments


def _could_run(value: str, earlier: Sequence[str]) -> bool:
    names = [PureWindowsPath(item.lower().rstrip(". ")).name.removesuffix(".exe") for item in earlier]
    if names[0] == "cmd" or names[0].endswith((".bat", ".cmd")):  # cmd.exe reads the whole line, whatever its quoting
        return _SPECIAL_TO_CMD.search(value) is not None
    if names[0] in ("powershell", "pwsh") and not {"-file", "-f"} & set(names):
        return not _PLAIN_WINDOWS.fullmatch(value)
    options = list(takewhile(lambda item: item.startswith("-"), reversed(earlier)))
    return not _PLAIN.fullmatch(value) and any(
        any(re.fullmatch(option, item) for item in options) and any(re.fullmatch(program, name) for name in names)
        for program, option in _INTERPRETERS.items()
    )


def _failure(name: str, code: int, output: bytes) -> str:
    ended = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
    # Cut only after redacting: half a secret would not be recognised.
    said = redact(output.decode(errors="replace")).strip()[-_SHOWN_CHARACTERS:]
    return f"{name} {ended}. " + (f"Its output ends: {said}" if said else "It printed nothing.")


def _kill_tree(pid: int) -> None:
    import psutil

    family = []
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        family = [parent, *parent.children(recursive=True)]
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)  # also those whose parent has ended
    for member in family:  # also those that left the group
        with suppress(psutil.Error):
            member.kill()
