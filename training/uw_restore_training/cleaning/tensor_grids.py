"""The operations of ``rendering.grids`` for tensors of batch x rows x columns. Importing this registers them."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_core.rendering import grids

grids.sigmoid.register(Tensor, torch.sigmoid)
grids.log.register(Tensor, torch.log)
grids.fixed.register(Tensor, Tensor.detach)


@grids.pooled.register
def pooled(grid: Tensor, side: int) -> Tensor:
    """``avg_pool2d`` takes several times as long on one channel."""
    rows = grid.unflatten(-2, (-1, side)).sum(-2)
    if side == 2:
        return torch.add(*rows.unflatten(-1, (-1, 2)).unbind(-1)) / 4
    return rows.unflatten(-1, (-1, side)).sum(-1) / side**2


@grids.spread.register
def spread(grid: Tensor, side: int) -> Tensor:
    count, rows, columns = grid.shape
    return grid[:, :, None, :, None].expand(-1, -1, side, -1, side).reshape(count, rows * side, columns * side)


@grids.stretched.register
def stretched(grid: Tensor, times: int) -> Tensor:
    """As two products it is several times quicker than ``interpolate``, and so is its derivative."""
    down, across = (_stretcher(few, times, grid.device) for few in grid.shape[-2:])
    return down.T @ (grid @ across)


@grids.padded.register
def padded(grid: Tensor, reach: int) -> Tensor:
    return F.pad(grid, (reach,) * 4, "replicate")


@grids.softened.register
def softened(grid: Tensor) -> Tensor:
    wide = padded(grid, 1)
    across = (wide[..., 2:] + wide[..., :-2]).add(wide[..., 1:-1], alpha=2)
    return (across[:, 2:] + across[:, :-2]).add(across[:, 1:-1], alpha=2) / 16


@grids.dilated.register
def dilated(grid: Tensor) -> Tensor:
    return F.max_pool2d(grid, 3, 1, 1)


@grids.patches.register
def patches(grid: Tensor, right: Tensor, down: Tensor, reach: int) -> Tensor:
    (count, height, width), arange = grid.shape, functools.partial(torch.arange, device=grid.device)
    side = width // right.shape[-1]
    columns = ((right.long() + arange(0, width, side))[..., None] + arange(reach)).clamp(0, width - 1)
    rows = ((down.long() + arange(0, height, side)[:, None])[..., None] + arange(reach)).clamp(0, height - 1)
    places = rows[..., None] * width + columns[..., None, :]
    return grid.reshape(count, -1).gather(1, places.flatten(1)).view_as(places)


@functools.cache
def _stretcher(few: int, times: int, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(few, device=device)[None], few * times, mode="linear")[0]
