"""`uw-restore engine build`."""

from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends import require_gpu_libraries
from uw_restore_core.backends.base import choose_cleaner
from uw_restore_core.backends.cleaner_file import cleaner_path, load_cleaner
from uw_restore_core.backends.model import default_model, load_model, model_path
from uw_restore_core.errors import RestoreError
from uw_restore_tools.cli.command import ModelOption


def build(
    model: ModelOption = "auto",
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the model's engine to this file, for trtexec.")
    ] = None,
    cleaner: Annotated[str, typer.Option(help="auto, cpu, gpu, a cleaner's path, or none.")] = "auto",
) -> None:
    """Compile a model's and a cleaner's engines into the cache, so that a dive does not wait for them."""
    name = default_model(gpu=True) if model == "auto" else model
    loaded = load_model(name)
    cleaner = choose_cleaner(cleaner, "tensorrt")
    loaded_cleaner = None if cleaner == "none" else load_cleaner(cleaner)
    inputs = model_path(name).resolve(), cleaner_path(cleaner).resolve()
    if output is not None and (output.suffix.lower() == ".onnx" or output.resolve() in inputs):
        raise RestoreError(f"{output} is a model's name, and --output would replace it. End it in .engine.")
    require_gpu_libraries()
    from uw_restore_core.backends.tensorrt import prepare_engine

    plan, description = prepare_engine(loaded)
    print(description)
    if output is not None:
        with atomic_path(output) as temporary:
            temporary.write_bytes(plan)
        print(f"Wrote {typer.format_filename(output)} ({len(plan) / 1e6:.1f} MB).")
    if loaded_cleaner:
        print(prepare_engine(loaded_cleaner)[1])
