"""`uw-restore doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from uw_restore_tools.cli.command import BackendOption, ModelOption

_COLOURS = {"ok": "green", "note": "blue", "warning": "yellow", "error": "red"}


def doctor(
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    report: Annotated[
        Path | None,
        typer.Option(
            dir_okay=False,
            help="Also compare every GPU path with the CPU, time it, and write it all here for a bug report.",
        ),
    ] = None,
) -> None:
    """Show what this machine has, and test that it restores correctly. Exits 1 on an error."""
    from uw_restore_tools.doctor.bug_report import examine_into
    from uw_restore_tools.doctor.checkup import examine

    failed = False
    for level, subject, detail in examine_into(report, model, backend) if report else examine(model, backend):
        styled = typer.style(level.ljust(8), fg=_COLOURS[level])
        typer.echo(f"{styled} {typer.format_filename(subject):13} {typer.format_filename(detail)}")
        failed |= level == "error"
    if report:
        typer.echo(f"Wrote {typer.format_filename(report)}.")
    if failed:
        raise typer.Exit(1)
