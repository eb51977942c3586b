"""The terms of what a recipe trains: the narrowest among its images and all that it starts or learns from."""

from pathlib import Path

from uw_restore_core.backends.model import load_model
from uw_restore_core.backends.terms import COMMERCIAL, NON_COMMERCIAL, UNKNOWN, narrowest, terms_of
from uw_restore_training.recipe import Features, Recipe
from uw_restore_training.scorers import FORMULAS, ranker_path
from uw_restore_training.tensor_file import load_tensors


def terms_of_recipe(recipe: Recipe) -> str:
    if recipe.method == "cleaning":
        return UNKNOWN  # A cleaner's file states its own, in words.
    found = [terms_of({"terms": recipe.terms, "recipe": recipe.model_dump_json(exclude={"network"})})]
    for model in filter(None, (recipe.network.start_from, recipe.distillation.teacher)):
        # An imported Semi-UIR checkpoint learned from UIEB.
        found.append(NON_COMMERCIAL if model.endswith(".safetensors") else load_model(model).terms)
    if recipe.supervised.perceptual:
        found.append(_of_features(recipe.supervised.features, recipe))
    if recipe.method == "semi_uir" and recipe.semi_uir.bank:
        found.append(_of_scorer(recipe.semi_uir.scorer))
    if recipe.method == "semi_uir" and recipe.semi_uir.contrastive:
        found.append(_of_features(recipe.semi_uir.features, recipe))
    if recipe.method == "retidiff" and recipe.retidiff.sds and recipe.retidiff.prior:
        found.append(terms_of(load_tensors(Path(recipe.retidiff.prior), "prior")[1]))
    return narrowest(found)


def _of_scorer(name: str) -> str:
    if path := ranker_path(name):
        return terms_of(load_tensors(path, "ranker")[1])
    return COMMERCIAL if name in FORMULAS else NON_COMMERCIAL  # pyiqa's licence.


def _of_features(features: Features, recipe: Recipe) -> str:
    """ImageNet is for research only."""
    return _of_scorer(recipe.semi_uir.scorer) if features.name == "scorer" else NON_COMMERCIAL
