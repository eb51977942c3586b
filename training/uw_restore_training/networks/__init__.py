"""The deployable networks: each takes a thumbnail and predicts a correction."""

from collections.abc import Iterable

from uw_restore_training.networks.aimnet import AimNetCorrector
from uw_restore_training.networks.matrix import MatrixOnly
from uw_restore_training.networks.prediction import Corrector
from uw_restore_training.networks.retinex import RetinexUNet

ARCHITECTURES: dict[str, type[Corrector]] = {"aimnet": AimNetCorrector, "retinex": RetinexUNet, "matrix": MatrixOnly}


def revision_of(weight_names: Iterable[str]) -> int:
    parts = {part for name in weight_names for part in name.split(".")}
    return 3 if "tails" in parts else 2 if "trust" in parts else 1
