"""Recipes: validated YAML files that say how to train. docs/training.md lists every key."""

import difflib
import os
import re
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from uw_restore_core.errors import RestoreError

SHIPPED_RECIPES = Path(__file__).parent / "recipes"
MOST_OF_A_THEME = 1_000_000
_OTHER_IMAGES = re.compile(r"\s*(data(\.(pairs|unlabeled|scenes|air))?|distillation(\.(images|lamp_lit))?)\s*=")

Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Side = Annotated[int, Field(ge=8, le=1024, multiple_of=8)]
Width = Annotated[int, Field(ge=16, le=256, multiple_of=16)]
Depth = Annotated[int, Field(ge=0, le=8)]
Location = Annotated[str, AfterValidator(os.path.expanduser)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _all_commented_out(cls, settings: object) -> object:
        return {} if settings is None else settings


class Network(Section):
    architecture: Literal["aimnet", "retinex", "matrix"] = "retinex"
    revision: Annotated[int, Field(ge=1, le=3)] = 1
    working_size: Literal[32, 64, 96, 128, 192, 256, 512] = 128
    map_size: Side = 64
    start_from: Location | None = None

    @model_validator(mode="after")
    def _maps_fit(self) -> "Network":
        full_size = self.architecture == "aimnet" and self.map_size == self.working_size
        if not full_size and self.working_size % (2 * self.map_size):
            raise ValueError(f"map_size must divide {self.working_size // 2}, half of working_size")
        return self


class PairFolder(Section):
    path: Location
    weight: Annotated[float, Field(gt=0)] = 1.0


class Data(Section):
    pairs: list[PairFolder] = []
    unlabeled: list[Location] = []
    scenes: Location | None = None
    air: list[Location] = []
    validation: list[Location] = []
    image_size: Side = 256
    batch_size: Count = 8
    unlabeled_batch_size: Count = 8


class Augment(Section):
    min_crop: Annotated[float, Field(gt=0, le=1)] = 0.7
    rotate: bool = False
    water: Share = 0.0
    glints: Share = 0.0
    synthetic: Share = 0.0
    air: Share = 0.0
    lamps: Share = 0.0
    tints: Share = 0.0
    darkness: Share = 0.0
    grey: Share = 0.0
    intrusions: Share = 0.0


class Grading(Section):
    pairs: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    real: Share = 0.0
    truth: Share = 0.0
    balancing: Share = 0.42
    calming: Share = 0.6
    fall_off: Share = 0.5
    paint: Share = 0.0


class Optimiser(Section):
    name: Literal["adamp", "muon"] = "adamp"
    steps: Count = 1000
    learning_rate: Weight = 1e-3
    weight_decay: Weight = 1e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 0
    schedule: Literal["cosine", "step"] = "cosine"
    ema: Share = 0.996
    precision: Literal["fp32", "bf16"] = "fp32"
    cuda_graph: bool = False


class Features(Section):
    name: Literal["vgg16", "vgg19", "resnet18", "scorer"] = "resnet18"
    weights: Location | None = None


class Supervised(Section):
    weight: Weight = 1.0
    l1: Weight = 1.0
    psnr: Weight = 0.0
    perceptual: Weight = 0.0
    gradient: Weight = 0.0
    features: Features = Features()


class Distillation(Section):
    teacher: Location | None = None
    images: list[Location] = []
    lamp_lit: list[Location] = []
    weight: Weight = 1.0


class Consistency(Section):
    weight: Weight = 0.0
    lamps: Weight = 0.0


class SemiUir(Section):
    weight: Weight = 0.2
    view: Literal["paper", "robot"] = "paper"
    bank: bool = True
    scorer: Location = "ranker"
    contrastive: Weight = 1.0
    features: Features = Features()
    jitter: Share = 0.4
    blur: Share = 0.5
    grey: Share = 0.2


class Prior(Section):
    size: Side = 32
    vae: Location | None = None
    patch_size: Count = 4
    layers: Count = 6
    heads: Count = 4
    head_width: Count = 48


class RetiDiff(Section):
    prior: Location | None = None
    sds: Weight = 1.0
    icr: Weight = 0.01
    synthetic: Share = 0.0
    first_timestep: Annotated[int, Field(ge=0, le=900)] = 20


class Clips(Section):
    """How many of each theme, in the order of ``cleaning.themes.THEMES``."""

    mixed: Annotated[int, Field(ge=1, le=MOST_OF_A_THEME)] = 600
    ropes: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 200
    ground: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 400
    flurry: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 40
    reef: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 500
    current: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 380
    shoal: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 550
    ripples: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 300
    night: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 250
    midwater: Annotated[int, Field(ge=0, le=MOST_OF_A_THEME)] = 0


class Cleaning(Section):
    photos: list[Location] = []
    clips: Clips = Clips()
    store: str = "~/.cache/uw_restore/clips"
    name: str = "own"
    terms: str = ""
    widths: tuple[Literal[16, 32], Width, Width, Width] = (16, 16, 32, 32)
    layers_down: tuple[Depth, Depth, Depth, Depth] = (0, 2, 2, 2)
    layers_up: tuple[Depth, Depth, Depth] = (1, 2, 1)
    precious: Weight = 8.0
    contrast: Weight = 72.0
    harm: Weight = 3.0
    caution: Share = 0.85
    past: Weight = 0.4
    tiles: Share = 0.2
    floor: Annotated[float, Field(gt=0)] = 1.0


class Recipe(Section):
    version: Literal[1] = 1
    method: Literal["supervised", "semi_uir", "prior", "retidiff", "ranker", "cleaning"]
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    terms: Literal["commercial", "non-commercial", "unknown"] = "unknown"
    network: Network = Network()
    data: Data = Data()
    augment: Augment = Augment()
    grading: Grading = Grading()
    optimiser: Optimiser = Optimiser()
    supervised: Supervised = Supervised()
    distillation: Distillation = Distillation()
    consistency: Consistency = Consistency()
    semi_uir: SemiUir = SemiUir()
    prior: Prior = Prior()
    retidiff: RetiDiff = RetiDiff()
    cleaning: Cleaning = Cleaning()

    @property
    def result(self) -> str:
        """The name of the file that a run ends with."""
        others = {"prior": "prior.safetensors", "ranker": "ranker.safetensors", "cleaning": "cleaner.onnx"}
        return others.get(self.method, "model.onnx")


def load_recipe(name_or_path: str, overrides: Sequence[str] = (), **sections: object) -> Recipe:
    """A recipe's last stage, with whole ``sections`` replaced, and then ``a.b=value`` overrides applied."""
    path, stages = _read(name_or_path)
    return _validated(path, stages[-1] | sections, overrides)


def load_stages(name_or_path: str, for_all: Sequence[str] = (), for_last: Sequence[str] = ()) -> list[Recipe]:
    path, (*earlier, last) = _read(name_or_path)
    return [*(_validated(path, stage, for_all) for stage in earlier), _validated(path, last, [*for_all, *for_last])]


def _read(name_or_path: str) -> tuple[Path, list[dict[str, Any]]]:
    """A shipped recipe by name, or a file. Each YAML document in it is a stage."""
    shipped = {path.stem: path for path in sorted(SHIPPED_RECIPES.glob("*.yaml"))}
    path = shipped.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        raise RestoreError(f"Recipe '{name_or_path}' is not a file. Give a path, or one of: {', '.join(shipped)}.")
    stages = [stage for stage in _parse(path.read_bytes(), f"Recipe {path}") if stage is not None]
    if not stages or not all(isinstance(stage, dict) for stage in stages):
        raise RestoreError(f"Recipe {path} holds no `key: value` settings. Start from one in {SHIPPED_RECIPES}.")
    return path, stages


def _validated(path: Path, settings: dict[str, Any], overrides: Sequence[str]) -> Recipe:
    if any(map(_OTHER_IMAGES.match, overrides)):
        settings["terms"] = "unknown"  # Those that the recipe states are of its own images.
    for override in overrides:
        _apply_override(settings, override)
    if isinstance(settings.get("version"), int) and settings["version"] > 1:
        raise RestoreError(
            f"Recipe {path} has version {settings['version']}; this reads version 1. Upgrade uw_restore."
        )
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise RestoreError(f"Recipe {path}: " + " ".join(_explain(fault) for fault in error.errors())) from error


class _RecipeLoader(yaml.SafeLoader):
    """Leaves values as typed, for each setting to convert. YAML would read the folders 010 and 1.10 as 8 and 1.1."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            ("tag:yaml.org,2002:null", re.compile(r"(~|null|none|)$", re.IGNORECASE)),
            ("tag:yaml.org,2002:int", re.compile(r"(0|-?[1-9][0-9]{0,17})$")),
            ("tag:yaml.org,2002:merge", re.compile(r"<<$")),
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML lets a repeated section silently replace the first."""
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, source: str) -> list[Any]:
    try:
        return list(yaml.load_all(text, _RecipeLoader))
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise RestoreError(f"{source} is not valid YAML: {problem}. Mend it, as UTF-8 indented with spaces.") from error


def _apply_override(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    *sections, name = key.strip().split(".")
    for section in sections:
        if isinstance(settings, dict):
            if settings.get(section) is None:
                settings[section] = {}
            settings = settings[section]
    if not equals or not isinstance(settings, dict):
        raise RestoreError(f"--set {override} does not name a setting. Write it like --set optimiser.steps=500.")
    settings[name] = next(iter(_parse(value, f"--set {override}")), None)


def _explain(fault: Any) -> str:
    where = ".".join(str(part) for part in fault["loc"])
    name = ".".join(part for part in fault["loc"] if isinstance(part, str))  # Without list indices.
    if fault["type"] == "extra_forbidden":

        def likeness(key: str) -> float:
            ends = (key.rpartition(".")[2], fault["loc"][-1])
            abbreviates = "".join(word[0] for word in ends[0].split("_")) == ends[1]
            return abbreviates + sum(difflib.SequenceMatcher(None, *pair).ratio() for pair in ((key, name), ends))

        return f"'{where}' is not a setting; did you mean '{max(setting_names(), key=likeness)}'?"
    if fault["type"] == "model_type":
        first = next(key for key in setting_names() if key.startswith(f"{name}.")).rpartition(".")[2]
        return f"'{where}' is {fault['input']!r}, but holds settings; write it like {{{first}: ...}}."
    if fault["type"] == "missing":
        return f"'{where}' is missing; add it."
    return f"'{where}' is {fault['input']!r}: {fault['msg']}."


def setting_names(section: type[Section] = Recipe, prefix: str = "") -> list[str]:
    names = []
    for name, field in section.model_fields.items():
        names.append(prefix + name)
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type(Section)) and issubclass(kind, Section):
                names += setting_names(kind, f"{prefix}{name}.")
    return names
