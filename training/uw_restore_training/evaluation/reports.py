"""Plots, tables and JSON for reports. Every file is written atomically."""

import json
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from uw_restore_core.atomic import atomic_path


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=120, bbox_inches="tight")


def save_json(content: object, path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")


def print_table(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    headings = (Column(column.replace("_", " "), overflow="fold") for column in ["", *columns])
    table = Table(*headings, title=Text(title), box=None, pad_edge=False)
    for name, row in rows.items():
        table.add_row(Text(name), *(f"{row[column]:.4g}" if column in row else "" for column in columns))
    Console().print(table)
