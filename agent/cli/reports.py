"""Commands that look, and change nothing."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from agent.cli.asking import ask, print_json
from agent.cli.options import ConfigOption, FileArgument, ImportArgument, JobOption, JobsOption, JsonOption, day

StatusName = Literal["loaded", "seen", "failed", "held", "skipped", "replaced", "undone", "adopted"]


def check(config: ConfigOption = None, job: JobsOption = None, as_json: JsonOption = False) -> None:
    """Try the config, folders, databases and vendors. Changes nothing.

    Example: agent check --config /etc/agent/agent.toml
    """
    from agent.operations.check import check_all
    from agent.report import answers

    findings, code = ask(config, job, check_all)
    (print_json if as_json else answers.show_findings)(findings)
    raise typer.Exit(code)


def status(
    config: ConfigOption = None,
    job: JobsOption = None,
    days: Annotated[int, typer.Option(min=1, max=62, metavar="N", help="How many days of arrivals to show.")] = 14,
    as_json: JsonOption = False,
) -> None:
    """Show each job's state, its arrivals by day, and what needs attention.

    Example: agent status --job orders
    """
    from agent.operations.status import status_of_all
    from agent.report import answers

    states, code = ask(config, job, lambda context: status_of_all(context, days))
    (print_json if as_json else answers.show_status)(states)
    raise typer.Exit(code)


def history(
    config: ConfigOption = None,
    job: JobsOption = None,
    status: Annotated[StatusName | None, typer.Option(metavar="STATUS", help="Only loaded, failed, held, ...")] = None,
    file: Annotated[str | None, typer.Option(metavar="GLOB", help="Only names like this, with * and ?.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="A date, or a look-back such as 7d.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many of the newest.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List ledger entries, newest first.

    Example: agent history --status failed --since 7d
    """
    from datetime import UTC, datetime, timedelta

    from agent.cli.options import duration
    from agent.operations.history import list_entries
    from agent.report import answers

    start = None
    if since and "-" in since:
        start = datetime.fromisoformat(str(day("--since", since))).astimezone(UTC)
    elif since:
        start = datetime.now(UTC) - timedelta(seconds=min(duration("--since", since) or 0, 1e10))
    entries = ask(config, job, lambda context: list_entries(context, status, file, start, limit))
    (print_json if as_json else answers.show_history)(entries)


def explain(
    file: FileArgument,
    config: ConfigOption = None,
    job: JobOption = None,
    date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The day that stands for today.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say why a file was, or was not, loaded, and what to do next.

    Example: agent explain orders_20270104.csv
    """
    from agent.operations.explain import explain_file
    from agent.report import answers

    today = day("--date", date)
    explanations = ask(config, job, lambda context: explain_file(context, file, today))
    (print_json if as_json else answers.show_explanations)(explanations)


def rejects(
    import_id: ImportArgument,
    config: ConfigOption = None,
    job: JobOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Write a .csv or .xlsx file to send to the vendor."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show an import's bad rows.

    Example: agent rejects 42 --output bad_rows.xlsx
    """
    from agent.model.text import count
    from agent.operations.history import list_rejects, save_rejects
    from agent.report import answers

    entry, found = ask(config, job, lambda context: list_rejects(context, import_id))
    if output:
        save_rejects(found, output)
    if as_json:
        print_json(found)
    elif output:
        answers.say(f"Wrote {count(len(found), 'bad row')} of {entry['file_name']} to {output}.")
    else:
        answers.show_rejects(entry, found)
