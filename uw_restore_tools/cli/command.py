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
from uw_restore_core.look import SETTINGS, Look, Setting
from uw_restore_core.media.quirks import MATRICES, RANGES

ModelOption = Annotated[str, typer.Option(help="auto, aimnet, retinex, open, or the path of an exported model.")]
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


def with_look(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of ``Look``, in place of its keyword argument ``look``."""

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        look = Look(**{name: arguments.pop(name) for name in SETTINGS})
        command(**arguments, look=look)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "look"]
    parameters = [*own, *(_flag(name, setting) for name, setting in SETTINGS.items())]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _flag(name: str, setting: Setting) -> inspect.Parameter:
    kind = type(setting.default)
    low, high = setting.limits if kind is float else (None, None)
    option = typer.Option(min=low, max=None if high == math.inf else high, help=setting.help, rich_help_panel="Picture")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=setting.default, annotation=Annotated[kind, option]
    )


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
