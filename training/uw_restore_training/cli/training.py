"""Commands that make models."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from uw_restore_core.backends.model import default_model
from uw_restore_core.errors import RestoreError

Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe's setting: optimiser.steps=500.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


def train(
    recipe: Annotated[str, typer.Argument(help="A shipped recipe's name, or a YAML file.")],
    output: Annotated[Path, typer.Option(help="The run's folder. A run that is there already is resumed.")],
    data: Annotated[Path, typer.Option(help="Where the recipe's data paths start.")] = Path(),
    overrides: Overrides = None,
    overrides_of_all: Annotated[
        list[str] | None,
        typer.Option("--set-all", metavar="KEY=VALUE", help="Change a setting in every stage, not only the last."),
    ] = None,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 60,
) -> None:
    """Train by a recipe. Kill it at any moment; the same command goes on from the last checkpoint."""
    from uw_restore_training.stages import plan_runs

    # Before PyTorch loads, so that a slip is reported at once.
    runs = plan_runs(recipe, output, overrides_of_all or (), overrides or ())

    from uw_restore_training import loop

    for folder, stage in runs.items():
        if result := loop.train(stage, data, folder, checkpoint_seconds):
            typer.echo(f"Wrote {result}")


def adapt(
    footage: Annotated[list[Path], typer.Argument(help="Bags, videos or folders of photos, with no labels.")],
    output: Annotated[Path, typer.Option(help="The adapted model, such as my_water.onnx.")],
    edited: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your own edits of those photos, matched by name.")
    ] = None,
    model: Annotated[str, typer.Option(help="The model to start from, by name or path.")] = default_model(gpu=False),
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Suit a model to your own water or your own edits, and report on frames that it did not learn from."""
    _check_output(output, overwrite, Path(model), *footage)
    if edited and overrides:
        raise RestoreError("--edited trains no network, so it has no recipe to change. Leave out --set.")
    if edited is None:
        from uw_restore_tools.footage import iter_frames
        from uw_restore_training.adapting.water import adapt_to_water

        adapt_to_water(itertools.chain.from_iterable(map(iter_frames, footage)), model, output, overrides or ())
    else:
        from uw_restore_training.adapting.edits import find_edits
        from uw_restore_training.adapting.style import adapt_to_edits

        edits = find_edits(footage, edited)
        for name, reason in edits.left_out.items():
            typer.echo(f"Left out {name}. {reason}", err=True)
        typer.echo(adapt_to_edits(edits, model, output))

    from uw_restore_training.adapting.run import run_folder

    report = run_folder(output) / "report.jpg"
    typer.echo(f"Wrote {output}. Look at {report} before you use it with model:={output.resolve()}")


def export(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its checkpoint.")],
    output: Annotated[Path, typer.Argument(help="The model file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Export a run as it stands, finished or not, to a model file."""
    from uw_restore_training.loop import CHECKPOINT, export_checkpoint

    checkpoint = run / CHECKPOINT if run.is_dir() else run
    _check_output(output, overwrite, checkpoint)
    export_checkpoint(checkpoint, output)
    typer.echo(f"Wrote {output}")


def import_semi_uir(
    checkpoint: Annotated[Path, typer.Argument(help="The authors' model.pth.")],
    output: Annotated[Path, typer.Option(help="The .safetensors file to write.")] = Path("semi_uir.safetensors"),
    overwrite: Overwrite = False,
) -> None:
    """Convert a published Semi-UIR checkpoint, for use as distillation.teacher or network.start_from."""
    if output.suffix != ".safetensors":
        raise RestoreError(f"--output is {output}. Give a name that ends in .safetensors, by which recipes know it.")
    _check_output(output, overwrite, checkpoint)

    from uw_restore_training.published import import_checkpoint

    import_checkpoint(checkpoint, output)
    typer.echo(f"Wrote {output}")


def _check_output(output: Path, overwrite: bool, *inputs: Path) -> None:
    if output.is_dir() or output.resolve() in [path.resolve() for path in inputs]:
        raise RestoreError(f"The output {output} is a folder or an input. Name a new file.")
    if output.exists() and not overwrite:
        raise RestoreError(f"{output} exists. Choose another name, or pass --overwrite.")
