"""Learning from pairs: real, synthetic, or labelled by a frozen model. Both papers' methods build on it."""

from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training import losses
from uw_restore_training.data.folders import to_bytes
from uw_restore_training.data.robot import lit_like
from uw_restore_training.data.sampler import PairBatch, Pool, Sampler
from uw_restore_training.export import export_model, load_network
from uw_restore_training.features import load_features
from uw_restore_training.methods.base import Method
from uw_restore_training.networks import ARCHITECTURES
from uw_restore_training.networks.aimnet import AimNetCorrector
from uw_restore_training.networks.matrix import MatrixOnly
from uw_restore_training.networks.prediction import Corrector, Prediction, pool_to
from uw_restore_training.networks.priors import gradient_map
from uw_restore_training.networks.retinex import RetinexUNet
from uw_restore_training.published import PublishedAimNet
from uw_restore_training.recipe import Distillation, Network, Recipe

_TRUST_WEIGHT, _AIR_WEIGHT = 0.05, 0.04
_INTRUSION_EMPHASIS = 3


class Supervised(Method[Corrector]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        super().__init__(build_network(recipe.network), recipe, data, accelerator)
        if recipe.supervised.perceptual:
            self._features = load_features(recipe.supervised.features, recipe.semi_uir.scorer, data.root, data.device)
        self._taught = None
        if recipe.distillation.teacher is not None and recipe.distillation.weight:
            self._taught = _label(recipe.distillation, data)

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        terms, _ = self.paired_losses()
        if not terms:
            raise RestoreError(
                "The recipe has nothing to learn from. Set supervised.weight or distillation.teacher, and one of "
                "supervised.l1, psnr, perceptual and gradient."
            )
        return terms

    def paired_losses(self, extra: Tensor | None = None) -> tuple[dict[str, Tensor], Prediction | None]:
        """The terms on pairs, and the student's prediction for ``extra`` thumbnails, which share their forward pass."""
        batches = {}
        if self.recipe.supervised.weight:
            batches["supervised"] = (self.data.labelled_batch(), self.recipe.supervised.weight)
        if self._taught is not None:
            _, pairs = self._taught.draw(self.recipe.data.unlabeled_batch_size)
            batches["distillation"] = (self.data.augmented(pairs), self.recipe.distillation.weight)
        consistency = self.recipe.consistency
        if consistency.weight:
            batches["consistency"] = (self._own_labels(), consistency.weight)
        thumbnails = [batch.thumbnail for batch, _ in batches.values()] + ([] if extra is None else [extra])
        if not thumbnails:
            return {}, None
        prediction = self.student.predict(torch.cat(thumbnails))

        terms: dict[str, Tensor] = {}
        for name, (batch, weight) in batches.items():
            ours, prediction = prediction[: len(batch.pixels)], prediction[len(batch.pixels) :]
            terms |= {f"{name}/{key}": weight * term for key, term in self._compare(ours, batch).items()}
            terms |= {f"{name}/{key}": term for key, term in self.beliefs(ours, batch).items()}
            if name == "consistency" and consistency.lamps:
                fall_off = losses.deepened_fall_off(ours.apply(batch.pixels), batch.pixels)
                terms["consistency/lamps"] = consistency.lamps * fall_off
        return terms, prediction

    @torch.no_grad()
    def _own_labels(self) -> PairBatch:
        """Unlabelled frames, to be restored in any crop, light and company as the teacher restores them plain."""
        _, frames = self.data.unlabeled.draw(self.recipe.data.unlabeled_batch_size)
        return self.data.augmented(torch.cat([frames, self.teacher.restore(frames)], 1))

    def _compare(self, prediction: Prediction, batch: PairBatch) -> dict[str, Tensor]:
        """Semi-UIR's equations 5 and 9, and a term for PSNR."""
        weights, terms = self.recipe.supervised, {}
        pixels = self.restored(prediction, batch, batch.pixels, batch.reference_pixels)
        if weights.l1:
            terms["l1"] = weights.l1 * losses.l1(pixels, batch.reference_pixels).mean()
        if weights.psnr:
            terms["psnr"] = weights.psnr * (40 - losses.psnr(pixels, batch.reference_pixels).mean())
        if weights.perceptual or weights.gradient:
            reference = batch.reference_thumbnail
            restored = self.restored(prediction, batch, batch.thumbnail, reference)
        if weights.perceptual:
            terms["perceptual"] = weights.perceptual * losses.perceptual(self._features, restored, reference)
        if weights.gradient:
            edges = gradient_map(restored) if prediction.gradient is None else prediction.gradient
            wanted = gradient_map(pool_to(reference, edges.shape[-1]))
            terms["gradient"] = weights.gradient * losses.l1(edges, wanted).mean()
        return terms

    @staticmethod
    def restored(prediction: Prediction, batch: PairBatch, raw: Tensor, reference: Tensor) -> Tensor:
        """One view of a batch, restored. What is not to be judged is taken from the reference."""
        restored = losses.clamp_as_deployed(prediction.apply(raw))
        if prediction.air is not None and batch.air is not None:  # The gate alone answers for those.
            restored = torch.where(batch.air, reference, restored)
        return restored if batch.scene is None else torch.lerp(reference, restored, batch.scene)

    def beliefs(self, prediction: Prediction, batch: PairBatch) -> dict[str, Tensor]:
        """What was painted in, and what was taken in air, is known, so revision 2 is told outright."""
        data = self.recipe.data
        terms, share = {}, len(batch.pixels) / max(data.batch_size, data.unlabeled_batch_size)
        if prediction.trust is not None and batch.scene is not None:
            scene = pool_to(batch.scene, prediction.trust.shape[-1])
            emphasis = 1 + _INTRUSION_EMPHASIS * (1 - scene)
            terms["trust"] = (
                share * _TRUST_WEIGHT * F.binary_cross_entropy_with_logits(prediction.trust, scene, emphasis)
            )
        if prediction.air is not None and self.recipe.augment.air:
            logits = prediction.air.flatten()
            air = torch.zeros_like(logits) if batch.air is None else batch.air.flatten().float()
            terms["air"] = share * _AIR_WEIGHT * F.binary_cross_entropy_with_logits(logits, air)
        return terms

    def scores(self) -> dict[str, float]:
        scores = {}
        for name, pairs in self.data.validation.items():
            batches = [(batch / 255).chunk(2, 1) for batch in pairs.split(8)]
            errors = torch.cat([(self.teacher.restore(raw) - good).square().mean((1, 2, 3)) for raw, good in batches])
            scores[f"psnr/{name}"] = float(-10 * errors.log10().mean())
        return scores

    def samples(self) -> Tensor:
        images = self.data.unlabeled.draw(6)[1] if self.recipe.data.unlabeled else self.data.labelled_batch()[0][:6]
        return torch.cat([images, self.teacher.restore(images)], 2)

    def save(self, path: Path) -> None:
        export_model(self.teacher, self.recipe.model_dump_json(), path, self.terms)


def load_frozen(name_or_path: str) -> Corrector | PublishedAimNet:
    """A shipped or exported model, or an imported Semi-UIR checkpoint."""
    return PublishedAimNet(Path(name_or_path)) if name_or_path.endswith(".safetensors") else load_network(name_or_path)


def build_network(settings: Network) -> Corrector:
    start = None if settings.start_from is None else load_frozen(settings.start_from)
    revision = start.revision if isinstance(start, Corrector) else settings.revision
    network = ARCHITECTURES[settings.architecture](settings.working_size, settings.map_size, revision)
    if start is None:
        return network
    if isinstance(start, PublishedAimNet) and isinstance(network, AimNetCorrector):
        network.backbone.load_state_dict(start.backbone.state_dict())
    elif isinstance(start, RetinexUNet) and isinstance(network, AimNetCorrector | MatrixOnly):
        network.encoder.load_state_dict(start.encoder.state_dict())
        network.matrix.load_state_dict(start.matrix.state_dict())
    elif type(start) is type(network):
        network.load_state_dict(start.state_dict())
    else:
        raise RestoreError(
            f"network.start_from is {settings.start_from}, which is not of the architecture {settings.architecture}. "
            "Change network.architecture, or use it as distillation.teacher."
        )
    return network


@torch.no_grad()
def _label(settings: Distillation, data: Sampler) -> Pool:
    """Pair each image with the frozen model's restoration, once: that model may cost far more than the student."""
    frozen = load_frozen(str(settings.teacher)).to(data.device)
    images = data.load_unlabeled(settings.images) if settings.images else data.unlabeled.images
    labels = [frozen.restore(batch / 255) for batch in images.split(8)]
    if settings.lamp_lit:
        deep = data.load_unlabeled(settings.lamp_lit)
        labels += [lit_like(frozen.restore(batch / 255), batch / 255) for batch in deep.split(8)]
        images = torch.cat([images, deep])
    return Pool(torch.cat([images, torch.cat([to_bytes(batch) for batch in labels])], 1))
