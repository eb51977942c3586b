"""Who may use a model. The terms travel with it into adapted models, locks and results."""

from collections.abc import Mapping

COMMERCIAL, NON_COMMERCIAL, UNKNOWN = "commercial", "non-commercial", "unknown"


def terms_of(metadata: Mapping[str, str]) -> str:
    """A model that does not state its terms is judged by the data that its recipe names."""
    if metadata.get("terms") in (COMMERCIAL, NON_COMMERCIAL, UNKNOWN):
        return metadata["terms"]
    recipe = metadata.get("recipe", "")
    if '"uieb/train"' in recipe:
        return NON_COMMERCIAL
    return COMMERCIAL if '"unlabeled":["open/water"]' in recipe and '"start_from":null' in recipe else UNKNOWN
