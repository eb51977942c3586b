"""Who may use a model. The terms travel with it into adapted models, locks and results."""

import re
from collections.abc import Iterable, Mapping

COMMERCIAL, NON_COMMERCIAL, UNKNOWN = "commercial", "non-commercial", "unknown"
_FROM_WIDEST = (COMMERCIAL, UNKNOWN, NON_COMMERCIAL)
# Files of releases before 0.4.0 state no terms, but their recipes name what they learned from.
_OF_UIEB = re.compile(r'"uieb/train"|"(start_from|teacher)":"(retinex|aimnet)"')
_OF_OPEN = re.compile(r'"start_from":null.*"pairs":\[\],"unlabeled":\["open/water"]|"start_from":"open".*"anchor"')


def terms_of(metadata: Mapping[str, str]) -> str:
    stated, recipe = metadata.get("terms"), metadata.get("recipe", "")
    if _OF_UIEB.search(recipe):
        return NON_COMMERCIAL
    if stated is None:
        return COMMERCIAL if _OF_OPEN.search(recipe) else UNKNOWN
    return stated if stated in _FROM_WIDEST else UNKNOWN


def narrowest(terms: Iterable[str]) -> str:
    return max(terms, key=_FROM_WIDEST.index, default=COMMERCIAL)
