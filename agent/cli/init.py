"""`agent init`."""

import io
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from agent.model.errors import ConfigError
from agent.model.text import count, printable


def init(
    folder: Annotated[Path, typer.Argument(help="The folder that files arrive in, with some samples in it.")],
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="The file to write. Default: $AGENT_CONFIG, or agent.toml.")
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the jobs, to add to a config, and write nothing.")
    ] = False,
) -> None:
    """Read the files in a folder, and write a config that loads them. It never overwrites one.

    Example: agent init inbox

    Example: agent init inbox/returns --print >> agent.toml
    """
    from agent.config.file import find_config
    from agent.operations.drafting import as_toml
    from agent.operations.init import names_in, propose, write_new

    in_use = find_config(config)
    path = config or Path(os.environ.get("AGENT_CONFIG") or "agent.toml")
    if not only_print and os.path.lexists(path):
        raise ConfigError(
            f"{path} exists, and is left as it is. To add these jobs to it, run with --print; for a config of their "
            "own, pass --config NEW.toml."
        )
    proposal = propose(folder, names_in(in_use) if in_use and only_print else ())
    if only_print:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # TOML's, whatever the locale
        print("\n" + as_toml(proposal, in_use or path, with_defaults=False), end="")
    else:
        write_new(path, as_toml(proposal, path))

    def say(line: str) -> None:
        typer.echo(printable(line), err=only_print)

    for draft in proposal.drafts:
        say(f"Job {draft.name}: {count(len(draft.files), 'file')} matching {draft.naming.pattern}")
        for warning in draft.warnings:
            say(f"  {warning}")
    for reason in proposal.left_out:
        say(f"No job for {reason}")
    if not only_print:
        option = f" --config {shlex.quote(str(config))}" if config else ""
        shadows = f", which is now read in place of {in_use}" if in_use and in_use != path else ""
        say(f"Wrote {path}{shadows}. Next: `agent check{option}`, then `agent once{option}`.")
