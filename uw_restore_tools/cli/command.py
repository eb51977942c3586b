"""What every command shares: its options, and a runner that makes a fault read as one sentence."""

import functools
import inspect
import logging
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from uw_restore_core import RestoreError, __version__
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.look import SETTINGS, Look, Setting
from uw_restore_core.media.quirks import MATRICES, RANGES
from uw_restore_tools.batches.job import Running

ModelOption = Annotated[str, typer.Option(help=f"auto, {', '.join(SHIPPED_MODELS)}, or an exported model's path.")]
BackendOption = Annotated[str, typer.Option(help="auto, tensorrt or onnxruntime.")]
MaskOption = Annotated[
    Path | None,
    typer.Option(metavar="IMAGE", help="Black in this picture marks what is not the scene: it is left as it is."),
]
ColourMatrixOption = Annotated[
    str, typer.Option(help=f"How a video or YUV topic codes its colours, whatever it says: {', '.join(MATRICES)}.")
]
ColourRangeOption = Annotated[str, typer.Option(help=f"The range of its levels: {', '.join(RANGES)}.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
LockOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.json", help="Apply one correction to everything. It is fitted and saved if FILE is absent."
    ),
]
MaxHeightOption = Annotated[
    int, typer.Option(min=0, metavar="ROWS", help="Shrink taller frames to this height before cleaning; 0 is off.")
]

_RUNNING_FLAGS = {
    "jobs": (int, "N", "How many files to work on at once; 0 suits the machine's cores and memory."),
    "cluster": (str | None, "ADDRESS", "Give the files to this Dask scheduler's workers, which must see them too."),
    "report": (Path | None, "FILE.html", "Write a page with each input's thumbnails, status and time."),
}


def with_look(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of ``Look``, in place of its keyword argument ``look``."""
    return _with_flags(command, "look", Look, [_look_flag(name, setting) for name, setting in SETTINGS.items()])


def with_running(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --jobs, --cluster and --report, in place of its keyword argument ``running``."""
    flags = []
    for name, (kind, metavar, help) in _RUNNING_FLAGS.items():
        option = typer.Option(metavar=metavar, min=0 if kind is int else None, help=help, rich_help_panel="Run")
        flags.append(_flag(name, getattr(Running, name), Annotated[kind, option]))
    return _with_flags(command, "running", Running, flags)


def _with_flags(
    command: Callable[..., None], argument: str, make: Callable[..., object], flags: list[inspect.Parameter]
) -> Callable[..., None]:
    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        made = make(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments, **{argument: made})

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != argument]
    with_flags.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return with_flags


def _look_flag(name: str, setting: Setting) -> inspect.Parameter:
    kind = type(setting.default)
    low, high = setting.limits if kind is float else (None, None)
    option = typer.Option(min=low, max=None if high == math.inf else high, help=setting.help, rich_help_panel="Picture")
    return _flag(name, setting.default, Annotated[kind, option])


def _flag(name: str, default: object, annotation: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def make_app(description: str) -> typer.Typer:
    return typer.Typer(help=description, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"uw_restore {__version__}")
        raise typer.Exit


def version_option(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass  # The option's callback does the work.


def run(app: typer.Typer) -> None:
    logger = logging.getLogger("uw_restore")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        app()
    except (RestoreError, OSError) as error:
        sys.exit(f"Error: {error}")
