"""Record what a release promises and stores: python tests/promises/record.py CHECKOUT FOLDER.

CHECKOUT is that release's source. Most weights are zeroed first, so that the files compress to a few kilobytes.
"""

import json
import lzma
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

RECIPE = """version: 1
method: semi_uir
network: {architecture: retinex, working_size: 32, map_size: 16, start_from: retinex.onnx}
data: {pairs: [{path: pairs}], unlabeled: [unlabeled], scenes: scenes, image_size: 32, batch_size: 2}
augment: {rotate: true, water: 0.1, glints: 0.1}
optimiser: {steps: 6, ema: 0.5}
semi_uir: {scorer: ranker.safetensors, contrastive: 0}
prior: {size: 8, patch_size: 2, layers: 1, heads: 1, head_width: 8}
"""
CHECKPOINT_STEP = 4
# Each makes results that carry an origin record, from what write_recordings() makes.
RUNS = {
    "media": ["enhance", "dive/media", "results/media", "--strength", "0.7"],
    "locked": ["enhance", "dive/media", "results/locked", "--lock", "lock.json"],
    "bags": ["bag", "dive/ros2", "dive/a.mcap", "dive/a.db3", "dive/a.bag", "results/bags", "--clarity", "1"],
}
STILLS = ["stills", "dive/media/a.mp4", "dive/ros2", "stills", "--every", "1"]
SAVED_LOOK = {"strength": 0.8, "clarity": 0.25, "smoothing": 0.5, "denoise": 1.0, "desnow": 0.5}
OWN_MODEL = ["--model", "retinex.onnx", "--backend", "onnxruntime"]
REPORTS = {
    "scores.json": ["uw_restore_training", "evaluate", "pairs", "--model", "retinex.onnx", "--output", "."],
    "bench.json": [
        "uw_restore_tools",
        "bench",
        *OWN_MODEL,
        "--size",
        "64x48",
        "--seconds",
        "0.1",
        "--json",
        "bench.json",
    ],
}


def write_training_data(folder):
    import numpy as np
    from PIL import Image

    from uw_restore_core.media.reef import render_scene

    for index in range(4):
        raw = render_scene(48, 32, index)
        clean = ((raw - raw.mean((0, 1))) * 2 + 120).clip(0, 255).astype(np.uint8)
        roles = {
            "pairs/input": raw,
            "pairs/reference": clean,
            "unlabeled": raw,
            "scenes/rgb": clean,
            "scenes/depth": raw,
        }
        for role, picture in roles.items():
            (folder / role).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / role / f"{index}.png")


def maker(checkout, kind):
    """The functions with which that checkout's tests make bags, videos or photos."""
    return SimpleNamespace(**runpy.run_path(str(checkout / f"tests/offline/make_{kind}.py")))


def write_recordings(folder, bags, videos):
    from PIL import Image

    (folder / "media").mkdir(parents=True)
    small = videos.SCENE[::6, ::10].copy()
    for ending in ("jpg", "png", "tif", "webp", "bmp"):
        Image.fromarray(small).save(folder / f"media/a.{ending}")
    for ending in ("mp4", "mkv"):
        videos.make_video(folder / f"media/a.{ending}", [small] * 2, [0, 40])
    messages = bags.timed([{"/cam/image_raw": bags.image(0, small)}])
    bags.write_ros2(folder / "ros2", messages)
    for storage, ending in (("mcap", "mcap"), ("sqlite3", "db3")):
        bags.storage_file(bags.write_ros2(Path(storage), messages, storage)).rename(folder / f"a.{ending}")
    bags.write_ros1(folder / "a.bag", bags.timed([{"/cam/image_raw": bags.image(0, small, store=bags.ROS1)}]), "BZ2")


def run(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def record_results(checkout, folder):
    """Results with their origin records and their sources, and reports."""
    from uw_restore_tools.batches.origin import read_origin

    write_recordings(Path("dive"), maker(checkout, "bags"), maker(checkout, "videos"))
    for arguments in (*RUNS.values(), STILLS):
        run("uw_restore_tools", *arguments, *OWN_MODEL)
    origins = {result.as_posix(): asdict(read_origin(result)) for result in sorted(Path("results").glob("*/*"))}
    Path("origins.json").write_text(json.dumps(origins))
    for arguments in REPORTS.values():
        run(*arguments)
    with tarfile.open(folder / "results.tar.xz", "w:xz") as archive:
        for name in ("dive", "results", "stills", "origins.json", *REPORTS):
            archive.add(name)


def as_the_model_says(model, frame):
    """Its correction, applied by the format's own formula. What is then done to highlights is no part of the file."""
    import cv2
    import numpy as np

    from uw_restore_core.backends import open_backend
    from uw_restore_core.frames import shrink

    backend, _ = open_backend(model, "onnxruntime")
    correction = backend.estimate(shrink(frame, backend.model.working_size))
    gain, offset = (cv2.resize(part, frame.shape[1::-1]) for part in (correction.gain, correction.offset))
    return np.rint(255 * np.clip(gain * cv2.transform(frame / 255, correction.matrix) + offset, 0, 1))


def thinned(network):
    for weight in network.parameters():
        weight.data += 0.05 * weight.data.clone().normal_()
        weight.data[3:] = 0
        if weight.ndim > 1:
            weight.data[:, 24:] = 0
    return network


def record(checkout, folder):
    import numpy as np
    import torch
    from PIL import Image

    from uw_restore_core import Look
    from uw_restore_core.backends.cleaner_file import cleaner_path
    from uw_restore_core.media.reef import render_scene
    from uw_restore_ros.settings import Settings
    from uw_restore_tools.relay.saved_settings import write_settings
    from uw_restore_training import loop
    from uw_restore_training.export import export_model
    from uw_restore_training.networks import ARCHITECTURES
    from uw_restore_training.networks.diffusion import DiffusionPrior
    from uw_restore_training.networks.ranker import Ranker
    from uw_restore_training.recipe import load_recipe
    from uw_restore_training.scorers import load_scorer
    from uw_restore_training.tensor_file import save_tensors

    surface = runpy.run_path(str(Path(__file__).with_name("surface.py")))
    described = {
        "python": surface["python_members"](),
        "commands": surface["commands"](import_module("uw_restore_tools.cli").app, "uw-restore"),
        "training_commands": surface["commands"](import_module("uw_restore_training.cli").app, "uw-restore-train"),
        "launch": surface["launch_arguments"](checkout),
        "parameters": asdict(Settings()),
    }
    manual = runpy.run_path(str(Path(__file__).with_name("manual.py")))
    promised = manual["promised"](described, manual["read_manual"](checkout))
    (folder / "surface.json").write_text(json.dumps(promised, indent=1) + "\n")
    for path in checkout.glob("config/*.yaml"):
        shutil.copy(path, folder / f"parameters_{path.name}")
    shutil.copytree(checkout / "training/uw_restore_training/recipes", folder / "recipes")

    torch.manual_seed(0)
    write_training_data(Path())
    frame = render_scene(48, 32)
    batch = torch.from_numpy(frame).permute(2, 0, 1)[None] / 255
    results = {"frame": frame}
    for name in ("aimnet", "retinex"):
        export_model(thinned(ARCHITECTURES[name](32, 16)), "{}", Path(f"{name}.onnx"))
        results[name] = as_the_model_says(f"{name}.onnx", frame).astype(np.uint8)
    save_tensors(Path("ranker.safetensors"), "ranker", thinned(Ranker()).state_dict(), recipe="{}")
    results["ranker"] = load_scorer("ranker.safetensors", torch.device("cpu"))(batch).numpy()

    (folder / "recipe.yaml").write_text(RECIPE)
    recipes = {path.name: load_recipe(str(path)).model_dump() for path in sorted(folder.glob("recipes/*.yaml"))}
    (folder / "recipes.json").write_text(json.dumps(recipes) + "\n")
    prior = loop.train(load_recipe(str(folder / "recipe.yaml"), ["method=prior"]), Path(), Path("prior"))
    shutil.copy(prior, "prior.safetensors")
    denoiser = DiffusionPrior.load(prior, torch.device("cpu")).denoiser
    results["prior"] = denoiser(batch[..., :8, :8], torch.tensor([500]), batch[..., 8:16, :8]).numpy()

    write = loop._write_checkpoint
    loop._write_checkpoint = lambda _, state, recipe, step, *more: write(
        Path(f"{step}.safetensors"), state, recipe, step, *more
    )
    finished = loop.train(load_recipe(str(folder / "recipe.yaml")), Path(), Path("run"), checkpoint_seconds=0)
    results["finished_run"] = as_the_model_says(finished, frame).astype(np.uint8)
    os.rename(f"{CHECKPOINT_STEP}.safetensors", "checkpoint.safetensors")

    Image.fromarray(frame).save("frame.png")
    for name, options in (("lock", []), ("lock_with_flat_field", ["--clarity", "1"])):
        run("uw_restore_tools", "enhance", "frame.png", f"{name}.png", "--lock", f"{name}.json", *options)
        results[name] = np.array(Image.open(f"{name}.png"))
        (folder / f"{name}.json.xz").write_bytes(lzma.compress(Path(f"{name}.json").read_bytes()))
    record_results(checkout, folder)
    write_settings(folder / "relay.json", Look(**SAVED_LOOK))
    (folder / "cleaner.onnx.xz").write_bytes(lzma.compress(cleaner_path("cpu").read_bytes()))

    np.savez_compressed(folder / "results.npz", **results)
    for name in ("aimnet.onnx", "retinex.onnx", *(f"{kind}.safetensors" for kind in ("ranker", "prior", "checkpoint"))):
        (folder / f"{name}.xz").write_bytes(lzma.compress(Path(name).read_bytes()))


if __name__ == "__main__":
    checkout, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.path[:0] = [str(checkout), str(checkout / "training")]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path[:2])
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record(checkout, folder)
