"""A written rule for how an underwater picture should look. It gives the open models their references.

It is too jumpy to restore video itself: one line of text moves its levels. A network that learns it is steady.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_training.networks.prediction import resize
from uw_restore_training.networks.priors import blur_matrix
from uw_restore_training.recipe import Grading

_SIZE = 64
"""The frame is judged as a square of this side, in whose pixels the blurs are given."""
_FINE, _NEAR, _BROAD = 1.0, 2.5, 5.0
_ORDINARY_LIGHT = 0.35
_CLIPPED_SHARE, _BLACK, _WHITE, _MOST_GAIN = 0.0015, 0.02, 0.95, 3.0
_MIDDLE_GREY, _EXPOSING = 0.46, 0.2
_S_CURVE, _BOLDNESS = 0.15, 0.09
_BARE = 0.008, 0.018
"""The median detail, as a share of the light, under which a frame is bare, and over which it is not."""
_ANCHORING, _LIGHT_KEPT = 0.9, 0.5
_PLAIN_DETAIL, _KEPT_OF_GREEN, _KEPT_OF_BLUE = 0.008, 0.3, 0.8
_TINTS_KEPT = 0.55


class Colourist:
    def __init__(self, taste: Grading, device: torch.device) -> None:
        self._taste = taste
        self._blurs = {sigma: blur_matrix(_SIZE, sigma).to(device) for sigma in (_FINE, _NEAR, _BROAD)}

    def __call__(self, raw: Tensor, truth: Tensor | None = None, truth_share: Tensor | float = 0.0) -> Tensor:
        """Bx3xSxS in 0..1. Where the scene without its water is known, it decides that share of the colours."""
        raw = _exposed(raw)
        picture = self._balanced(self._sparing_paint(_levelled(_with_lost_colours(raw)), raw), raw)
        if truth is not None:
            picture = picture + truth_share * (_levelled(truth) - picture)
        picture = self._with_calm_water(_bold(picture), raw)
        return self._anchored(self._evenly_lit(_without_violet(picture, raw), raw), raw).clamp(0, 1)

    def _blur(self, images: Tensor, sigma: float) -> Tensor:
        return self._blurs[sigma] @ _small(images) @ self._blurs[sigma].T

    def _detail(self, images: Tensor) -> Tensor:
        light = _luma(_small(images))
        return self._blur((light - self._blur(light, _FINE)).abs(), _NEAR)

    def _sparing_paint(self, picture: Tensor, raw: Tensor) -> Tensor:
        """Water flattens red most. Where red spans most, as on a painted hull, a stretch would only invent hues."""
        red, green, blue = _small(raw).std((2, 3), keepdim=True).split(1, 1)
        painted = _ramp(red / (torch.maximum(green, blue) + 0.01), 1.1, 1.8)
        return torch.lerp(picture, (raw + _luma(picture - raw) / 2).clamp(0, 1), self._taste.paint * painted)

    def _balanced(self, picture: Tensor, raw: Tensor) -> Tensor:
        """A curve for each channel brings what is near and lit towards grey. Open water has no detail, so no vote."""
        small, detail = _small(picture), self._detail(raw)
        votes = ((detail / (_mean(detail) + 1e-6) + 0.05).clamp(max=2)) * (_luma(small) + 0.01)
        colour, light = (_mean(small * votes) / _mean(votes)).clamp(0.03, 0.97), _mean(_luma(small)).clamp(0.03, 0.97)
        neutral = torch.lerp(colour, _luma(colour), self._taste.balancing).log() / colour.log()
        exposure = (light + _EXPOSING * (_MIDDLE_GREY - light)).log() / light.log()
        return ((picture + 1e-4).log() * (neutral * exposure).clamp(0.5, 2)).exp()

    def _with_calm_water(self, picture: Tensor, raw: Tensor) -> Tensor:
        """Stretched, plain water takes any hue. It gets its own back."""
        plain = 1 / (1 + (self._detail(picture) / _PLAIN_DETAIL) ** 3)
        before, after = (
            self._blur(_small(each) * (plain + 0.02), _NEAR) / self._blur(plain + 0.02, _NEAR)
            for each in (raw, picture)
        )
        water, (red, green, blue) = _luma(after) + _kept_hue(before), before.split(1, 1)
        # A hull or an animal can be plain too, but water is never red.
        watery = _ramp((torch.maximum(green, blue) - red) / (before.amax(1, keepdim=True) + 0.02), -0.2, 0)
        return picture + _like(picture, self._taste.calming * plain * watery * (water - after))

    def _evenly_lit(self, picture: Tensor, raw: Tensor) -> Tensor:
        """Where a frame is mostly a lamp's fall-off, a stretch would deepen that, so it is flattened instead."""
        light = _luma(_small(raw))
        ours, theirs = self._blur(_luma(picture), _BROAD), self._blur(light, _BROAD) + 0.02
        texture = (light - self._blur(light, _NEAR)).abs().flatten(1).median(1).values[:, None, None, None]
        smooth = 1 - _ramp(texture / (_mean((theirs - _mean(theirs)).abs()) + 1e-3), 0.12, 0.36)
        # Daylight is blue, or comes from above.
        from_above = (_mean(theirs[:, :, : _SIZE // 4]) - _mean(theirs[:, :, 3 * _SIZE // 8 :])) / _mean(theirs)
        not_blue = 1 - _ramp(_mean(_blueness(self._blur(raw, _NEAR))), 0, 0.6)
        # Black water is not in shadow, and stays black.
        lamp_lit = (1 - _ramp(from_above, -0.05, 0.2)) * _ramp(theirs, 0.04, 0.15)
        relighting = lamp_lit * (_mean(ours) * (theirs / _mean(theirs)) ** self._taste.fall_off - ours)
        # The stretch also spreads faint changes of the water's colour into a rainbow.
        tints = self._blur(picture - _luma(picture), _BROAD)
        watery = _ramp(self._blur(raw[:, 1:2] - raw[:, :1], _BROAD) / theirs, -0.3, 0)
        return picture + _like(picture, smooth * not_blue * (relighting - (1 - _TINTS_KEPT) * watery * tints))

    def _anchored(self, picture: Tensor, raw: Tensor) -> Tensor:
        """In a bare frame, each thing that drifts by would set the levels. Its mean follows the camera's instead."""
        light, mean = _luma(_small(raw)), _mean(raw)
        detail = (light - self._blur(light, _FINE)).abs().flatten(1).median(1).values[:, None, None, None]
        bare = (1 - _ramp(detail / (_mean(light) + 0.02), *_BARE)) * (1 - _blueness(mean) / 2)
        level = _MIDDLE_GREY * (_luma(mean) / _MIDDLE_GREY) ** _LIGHT_KEPT
        return picture + _ANCHORING * bare * (level + _kept_hue(mean) - _mean(picture))


def _kept_hue(water: Tensor) -> Tensor:
    """Most of it if blue, and a little if not."""
    blueness, (red, green, blue) = _blueness(water), water.split(1, 1)
    hue = torch.cat([red, green - 0.6 * blueness * (green - 0.7 * blue).clamp(min=0), blue], 1)
    return (hue - _luma(hue)) * (_KEPT_OF_GREEN + (_KEPT_OF_BLUE - _KEPT_OF_GREEN) * blueness)


def _exposed(raw: Tensor) -> Tensor:
    """A dim frame at an ordinary light, as far as its highlights allow."""
    light, white = _mean(raw).amax(1, keepdim=True), _extremes(raw)[1].amax(1, keepdim=True)
    return (raw * torch.minimum(_ORDINARY_LIGHT / (light + 1e-3), 1 / (white + 1e-3)).clamp(min=1)).clamp(max=1)


def _with_lost_colours(raw: Tensor) -> Tensor:
    """Weak red and blue borrow green's detail (after Ancuti et al., 2018), and what is less blue gets warmer."""
    (red, green, blue), (mean_red, mean_green, mean_blue) = raw.split(1, 1), _mean(raw).split(1, 1)
    red = red + (mean_green - mean_red).clamp(min=0) * (green * (1 - red) + 0.7 * (green - blue))
    return torch.cat([red, green, blue + 0.7 * (mean_green - mean_blue).clamp(min=0) * green], 1)


def _levelled(picture: Tensor) -> Tensor:
    """Each channel stretched from black to white. One with too little range for that tends to grey."""
    (low, high), mean = _extremes(picture), _mean(picture)
    full = (_WHITE - _BLACK) / (high - low + 1e-3)
    gain = full.clamp(max=_MOST_GAIN)
    middle = torch.lerp((mean.mean(1, keepdim=True) + _MIDDLE_GREY) / 2, _BLACK + (mean - low) * full, gain / full)
    return torch.lerp(picture, middle + (picture - mean) * gain, 0.95).clamp(0, 1)


def _bold(picture: Tensor) -> Tensor:
    """A network in doubt takes the middle way, and so comes out paler than what it learns from."""
    picture = picture.clamp(0, 1)
    picture = torch.lerp(picture, picture * picture * (3 - 2 * picture), _S_CURVE)
    return picture + _BOLDNESS * (picture - _MIDDLE_GREY)


def _without_violet(picture: Tensor, raw: Tensor) -> Tensor:
    """Borrowed red turns blue into violet, which few things under water are."""
    (red, green, blue), (mean_red, mean_green, _) = picture.split(1, 1), _mean(raw).split(1, 1)
    borrowed = _ramp((mean_green - mean_red) / (mean_green + 0.02), -0.1, 0.2)
    violet = (torch.minimum(red, blue) - green).clamp(min=0) * borrowed
    return torch.cat([red - 0.6 * violet, green + 0.25 * violet, blue - 0.15 * violet], 1)


def _extremes(images: Tensor) -> tuple[Tensor, Tensor]:
    pixels, count = _small(images).flatten(2), round(_CLIPPED_SHARE * _SIZE**2)
    low, high = (pixels.topk(count, largest=largest).values[..., -1, None, None] for largest in (False, True))
    return low, high


def _blueness(images: Tensor) -> Tensor:
    (red, green, blue), peak = images.split(1, 1), images.amax(1, keepdim=True) + 0.02
    return _ramp((blue - green) / peak, -0.2, 0.05) * _ramp((blue - red) / peak, 0.25, 0.55)


def _luma(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def _mean(images: Tensor) -> Tensor:
    return images.mean((2, 3), keepdim=True)


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


def _small(images: Tensor) -> Tensor:
    return images if images.shape[-2:] == (_SIZE, _SIZE) else F.adaptive_avg_pool2d(images, _SIZE)


def _like(picture: Tensor, maps: Tensor) -> Tensor:
    return resize(maps, tuple(picture.shape[-2:]))
