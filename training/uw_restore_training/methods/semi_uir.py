"""Semi-UIR (Huang et al., CVPR 2023): a mean teacher, a reliable bank and contrastive regularisation."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor

from uw_restore_training import losses
from uw_restore_training.bank import ReliableBank
from uw_restore_training.data.augment import strong
from uw_restore_training.data.sampler import PairBatch, Sampler
from uw_restore_training.features import load_features
from uw_restore_training.methods.supervised import Supervised
from uw_restore_training.networks.prediction import Prediction, shrink
from uw_restore_training.recipe import Recipe
from uw_restore_training.scorers import load_scorer


class _Lesson(NamedTuple):
    terms: dict[str, Tensor]
    """Equation 5's, on the pairs that shared the student's forward pass."""
    prediction: Prediction
    batch: PairBatch
    """What the student saw, and the pseudo labels."""
    labelled: Tensor


def warm_up(progress: Tensor) -> Tensor:
    """The rise of the unsupervised weight, lambda(t) of section 4.1, to 1 at the end of training."""
    return torch.exp(-5 * (1 - progress) ** 2)


class SemiUir(Supervised):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        super().__init__(recipe, data, accelerator)
        self.bank = None
        if recipe.semi_uir.bank:
            # A label that is going to be cropped needs more pixels than the thumbnail has.
            size = recipe.data.image_size if recipe.semi_uir.view == "robot" else recipe.network.working_size
            self.bank = ReliableBank(len(data.unlabeled.images), size, accelerator)
            self._score = load_scorer(recipe.semi_uir.scorer, data.device)
        if recipe.semi_uir.contrastive:
            self._contrast_features = load_features(
                recipe.semi_uir.features, recipe.semi_uir.scorer, data.root, data.device
            )

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        settings = self.recipe.semi_uir
        view = self._robot_view if settings.view == "robot" else self._paper_view
        terms, prediction, batch, labelled = view(*self.data.unlabeled.draw(self.recipe.data.unlabeled_batch_size))

        # Equations 3, 4, 6 and 7: consistency with the pseudo label, and contrast with the degraded input.
        weight = settings.weight * warm_up(progress) * labelled
        learned = self.restored(prediction, batch, batch.pixels, batch.reference_pixels)
        terms["unsupervised/consistency"] = (weight * losses.l1(learned, batch.reference_pixels)).mean()
        if settings.contrastive:
            learned = self.restored(prediction, batch, batch.thumbnail, batch.reference_thumbnail)
            contrast = losses.contrastive(self._contrast_features, learned, batch.reference_thumbnail, batch.thumbnail)
            terms["unsupervised/contrastive"] = settings.contrastive * (weight * contrast).mean()
        return terms

    def _paper_view(self, indices: Tensor, frames: Tensor) -> _Lesson:
        """Section 3.2: the teacher sees an unlabelled image resized, and the student sees it strongly augmented."""
        plain = shrink(frames, self.student.working_size)
        seen = strong(plain, self.recipe.semi_uir)
        terms, prediction = self.paired_losses(seen)
        assert prediction is not None
        labels, labelled = self._pseudo_labels(indices, plain, lambda: prediction.apply(seen))
        return _Lesson(terms, prediction, PairBatch(seen, seen, labels, labels), labelled)

    def _robot_view(self, indices: Tensor, frames: Tensor) -> _Lesson:
        """The student sees another crop, less light, noise or intrusions, and is compared where the scene shows."""
        # The scorer would tell two crops apart by what is in them, so the student is scored on the plain frame.
        labels, labelled = self._pseudo_labels(indices, frames, lambda: self.student.restore(frames))
        batch = self.data.augmented(torch.cat([frames, labels], 1))
        terms, prediction = self.paired_losses(batch.thumbnail)
        assert prediction is not None
        terms |= {f"unsupervised/{key}": term for key, term in self.beliefs(prediction, batch).items()}
        return _Lesson(terms, prediction, batch, labelled)

    @torch.no_grad()
    def _pseudo_labels(self, indices: Tensor, plain: Tensor, learned: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        """Algorithm 1: the bank keeps the teacher's output if it beats both the student's and the one it holds."""
        taught = self.teacher.restore(plain)
        if self.bank is None:
            return taught, torch.ones_like(indices)
        self.bank.update(indices, taught, *self._score(torch.cat([taught, learned()]).clamp(0, 1)).chunk(2))
        return self.bank.labels(indices)

    def state(self) -> dict[str, Tensor]:
        return {} if self.bank is None else {"bank.images": self.bank.images, "bank.scores": self.bank.scores}

    def scores(self) -> dict[str, float]:
        filled = {} if self.bank is None else {"bank/filled": float(self.bank.scores.isfinite().float().mean())}
        return super().scores() | filled
