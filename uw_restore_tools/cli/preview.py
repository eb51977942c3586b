"""`uw-restore preview`: one labelled sheet of the choices."""

from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.errors import RestoreError
from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.cli.command import (
    BackendOption,
    ColourMatrixOption,
    ColourRangeOption,
    MaskOption,
    ModelOption,
    OverwriteOption,
    with_look,
)


@with_look
def preview(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A video, a bag, a photo or a folder of them.")],
    output: Annotated[Path, typer.Argument(metavar="OUT.png", help="The sheet.")],
    topic: Annotated[
        list[str] | None, typer.Option(help="A bag's image topic; repeat for more. Default: the colour cameras.")
    ] = None,
    model: ModelOption = "auto",
    backend: BackendOption = "auto",
    overwrite: OverwriteOption = False,
    mask: MaskOption = None,
    colour_matrix: ColourMatrixOption = "auto",
    colour_range: ColourRangeOption = "auto",
    *,
    look: Look,
) -> None:
    """Show a few frames of a dive, raw beside each useful choice. Each label is the flags to type."""
    from uw_restore_tools.console import say
    from uw_restore_tools.footage import open_footage
    from uw_restore_tools.preview.choices import PLACES, RUN, claim_output, make_preview, write_preview

    footage = open_footage(source, topic or (), Colours(colour_matrix, colour_range))
    replaced = claim_output([source, mask.expanduser()] if mask else [source], output, overwrite)
    with ExitStack() as stack:
        chosen = stack.enter_context(closing(Restorer(model, backend, mask=mask, **asdict(look))))
        restorers = {chosen.model_name if model == "auto" else model: chosen}
        for name in (name for name in SHIPPED_MODELS if name not in restorers):
            # TensorRT would spend minutes on an engine for each, and these see only a few frames.
            restorers[name] = stack.enter_context(closing(Restorer(name, "onnxruntime", mask=mask, **asdict(look))))
        shaping = {"--mask": mask, "--colour-matrix": colour_matrix, "--colour-range": colour_range}
        flags = [word for flag, value in shaping.items() if value not in (None, "auto") for word in (flag, str(value))]
        try:
            sheet = make_preview(footage.glimpses(PLACES, RUN), restorers, flags)
        except RestoreError as error:
            raise RestoreError(f"{source}: {error}") from None
    write_preview(sheet, source, output, replaced)
    say(f"Wrote {output}. View it at 100%; each label is the flags to type.")
