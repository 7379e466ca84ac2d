"""Operations between pixels and the nine seeds around each pixel's cell.

A fine map `[B, C, H, W]` is cut into cells of `cell_size`, the last ones perhaps smaller, and a coarse map
`[B, C, h, w]` has a seed for each. An assignment `[B, 9, H, W]` weighs the 3x3 seeds around a pixel's
cell, row by row. Seeds outside the grid count as zero. Results are in at least float32.

The three operations are the derivatives of one sum, of assignment * fine * coarse, by each of its
arguments. So the gradients of each are the other two, and nothing but the inputs is kept for them.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spixgraph.core.arrays import as_count, size_text
from spixgraph.core.jit import kernel
from spixgraph.core.lanes import WIDTH, add_product, load, splat, store, total
from spixgraph.nn.pooling import use_kernels

Cell = int | tuple[int, int]
OWN_CELL = 4
_ASSIGNMENT, _FINE, _COARSE = range(3)


def seed_products(fine: Tensor, coarse: Tensor, cell_size: Cell = 2) -> Tensor:
    """Each pixel's dot product with its nine seeds.

    The fine map is cut into cells, and each cell has one seed in the coarse map. A pixel's nine seeds are those of
    the 3x3 cells around its own, row by row, so its own seed is number 4.

    Args:
        fine: The pixels' features `[B, C, H, W]`.
        coarse: The seeds' features `[B, C, ceil(H / cell_size), ceil(W / cell_size)]`.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        `[B, 9, H, W]` in at least float32, with 0 for seeds beyond the border.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> products = sg.nn.seed_products(torch.ones(1, 3, 4, 4), torch.ones(1, 3, 2, 2))
        >>> products[0, :, 0, 0]  # The top left pixel has no seeds above it or to its left.
        tensor([0., 0., 0., 0., 3., 3., 0., 3., 3.])
    """
    return _checked(_ASSIGNMENT, [None, fine, coarse], cell_size)


def seeds_to_pixels(assignment: Tensor, coarse: Tensor, cell_size: Cell = 2) -> Tensor:
    """Upsample a coarse map: each pixel takes the weighted sum of its nine seeds.

    Args:
        assignment: `[B, 9, H, W]`, each pixel's weights for the 3x3 cells around its own, row by row.
        coarse: A seed for each cell, `[B, C, ceil(H / cell_size), ceil(W / cell_size)]`. Seeds beyond it count as 0.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        `[B, C, H, W]` in at least float32.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> assignment = torch.zeros(1, 9, 1, 4)
        >>> assignment[:, 4] = 1  # Every pixel chooses its own cell.
        >>> sg.nn.seeds_to_pixels(assignment, torch.tensor([[[[5.0, 7.0]]]]))
        tensor([[[[5., 5., 7., 7.]]]])
    """
    return _checked(_FINE, [assignment, None, coarse], cell_size)


def pixels_to_seeds(assignment: Tensor, fine: Tensor, cell_size: Cell = 2) -> Tensor:
    """Downsample a fine map: each seed takes the weighted sum of the pixels that can choose it.

    For a weighted mean, divide by the result for a map of ones.

    Args:
        assignment: `[B, 9, H, W]`, each pixel's weights for the 3x3 cells around its own, row by row.
        fine: The pixels' values `[B, C, H, W]`.
        cell_size: The side of a cell in pixels, or its (height, width).

    Returns:
        `[B, C, ceil(H / cell_size), ceil(W / cell_size)]` in at least float32.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> assignment = torch.zeros(1, 9, 1, 4)
        >>> assignment[:, 4] = 1  # Every pixel chooses its own cell.
        >>> sg.nn.pixels_to_seeds(assignment, torch.tensor([[[[1.0, 2.0, 3.0, 4.0]]]]))
        tensor([[[[3., 7.]]]])
    """
    return _checked(_COARSE, [assignment, fine, None], cell_size)


def cell_sides(cell_size: Cell) -> tuple[int, int]:
    rows, columns = cell_size if isinstance(cell_size, tuple | list) else (cell_size, cell_size)
    return as_count(rows, "cell_size"), as_count(columns, "cell_size")


def grid_of(size: Any, cell_size: Cell) -> tuple[int, int]:
    rows, columns = cell_sides(cell_size)
    return -(-size[0] // rows), -(-size[1] // columns)


def outside_grid(size: Any, cell_size: Cell, device: torch.device) -> Tensor:
    """`[9, H, W]`, true for the candidates that lie beyond the border."""
    steps, beyond = torch.arange(-1, 2, device=device)[:, None], []
    for length, side, cells in zip(size, cell_sides(cell_size), grid_of(size, cell_size), strict=True):
        cell = torch.arange(length, device=device) // side + steps
        beyond.append((cell < 0) | (cell >= cells))
    return (beyond[0][:, None, :, None] | beyond[1][None, :, None, :]).flatten(0, 1)


def best_candidates(scores: Tensor, cell_size: Cell = 2) -> Tensor:
    """Each pixel's best candidate inside the grid, `[B, H, W]` from 0 to 8. Its own cell wins a tie."""
    best, candidate = scores.masked_fill(outside_grid(scores.shape[2:], cell_size, scores.device), -torch.inf).max(1)
    return candidate.masked_fill(scores[:, OWN_CELL] >= best, OWN_CELL)


def seeds_of(candidate: Tensor, cell_size: Cell = 2) -> Tensor:
    """The seed that each pixel's candidate `[B, H, W]` is, counted row by row."""
    rows, columns = (
        torch.arange(length, device=candidate.device) // side
        for length, side in zip(candidate.shape[1:], cell_sides(cell_size), strict=True)
    )
    return (
        (rows[:, None] + candidate // 3 - 1) * grid_of(candidate.shape[1:], cell_size)[1] + columns + candidate % 3 - 1
    )


def _checked(wanted: int, maps: list[Any], cell_size: Cell) -> Tensor:
    given = [each for each in maps if each is not None]
    if any(each.ndim != 4 for each in given):
        raise ValueError(f"the maps have shapes {[list(each.shape) for each in given]}. Pass [B, C, H, W].")
    (batch, _, *size), channels = given[0].shape, given[1].size(1)
    expected = (batch, 9, *size), (batch, channels, *size), (batch, channels, *grid_of(size, cell_size))
    for name, each, shape in zip(("assignment", "fine map", "coarse map"), maps, expected, strict=True):
        if each is not None and each.shape != shape:
            raise ValueError(
                f"the {name} is {size_text(each.shape)}, but cells of {cell_size} need {size_text(shape)}."
            )
    dtype = torch.promote_types(torch.result_type(*given), torch.float32)
    return _derivative(wanted, cell_sides(cell_size), *(each.to(dtype) for each in given))


def _derivative(wanted: int, cell: tuple[int, int], first: Tensor, second: Tensor) -> Tensor:
    return (_Derivative.apply if use_kernels(first) else _by_shifts)(wanted, cell, first, second)


class _Derivative(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, wanted: int, cell: tuple[int, int], first: Tensor, second: Tensor) -> Tensor:
        context.wanted, context.cell = wanted, cell
        context.save_for_backward(first, second)
        (batch, _, *size), channels = first.shape, second.size(1)
        lanes, (rows, columns) = channels + -channels % WIDTH, grid_of(size, cell)
        if wanted == _ASSIGNMENT:
            result = first.new_empty(batch, 9, *size)
            _products(result.numpy(), _laid_out(first, 0), _laid_out(second, 1), *cell)
            return result
        assignment = first.detach().contiguous().numpy()
        if wanted == _FINE:
            result = first.new_empty(batch, *size, lanes)
            _to_pixels(assignment, result.numpy(), _laid_out(second, 1), *cell)
        else:
            bordered = first.new_zeros(batch, rows + 2, columns + 2, lanes)
            _to_seeds(assignment, _laid_out(second, 0), bordered.numpy(), *cell)
            result = bordered[:, 1:-1, 1:-1]
        # Detached, it is no view to autograd, and callers may change it in place.
        return result[..., :channels].contiguous().permute(0, 3, 1, 2).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps = list(context.saved_tensors)
        maps.insert(context.wanted, gradient)
        inputs = [role for role in range(3) if role != context.wanted]
        return (
            None,
            None,
            *(
                _derivative(role, context.cell, *maps[:role], *maps[role + 1 :]) if needed else None
                for role, needed in zip(inputs, context.needs_input_grad[2:], strict=True)
            ),
        )


def _laid_out(maps: Tensor, border: int) -> np.ndarray:
    """Channels last, in whole vectors, inside a border of zeros."""
    padding = (0, -maps.size(1) % WIDTH, *[border] * 4)
    last = maps.detach().permute(0, 2, 3, 1)
    return (functional.pad(last, padding) if any(padding) else last).contiguous().numpy()


def _by_shifts(wanted: int, cell: tuple[int, int], first: Tensor, second: Tensor) -> Tensor:
    """The same in plain torch, for other devices and for `torch.compile`."""
    (height, width), (rows, columns) = first.shape[2:], grid_of(first.shape[2:], cell)
    shifts = [(dy, dx) for dy in range(3) for dx in range(3)]

    def in_cells(fine: Tensor) -> Tensor:
        whole = functional.pad(fine, (0, columns * cell[1] - width, 0, rows * cell[0] - height))
        return whole.reshape(*fine.shape[:2], rows, cell[0], columns, cell[1])

    cells = in_cells(first)
    if wanted == _COARSE:
        fine = in_cells(second)
        sums = [
            functional.pad((cells[:, k, None] * fine).sum((3, 5)), (dx, 2 - dx, dy, 2 - dy))
            for k, (dy, dx) in enumerate(shifts)
        ]
        return sum(sums[1:], sums[0])[..., 1:-1, 1:-1]
    bordered = functional.pad(second, (1, 1, 1, 1))
    seeds = [bordered[:, :, dy : dy + rows, None, dx : dx + columns, None] for dy, dx in shifts]
    if wanted == _ASSIGNMENT:
        result = torch.stack([(cells * seed).sum(1) for seed in seeds], 1)
    else:
        result = cells[:, :1] * seeds[0]
        for k in range(1, 9):
            result = result.addcmul(cells[:, k, None], seeds[k])
    return result.flatten(4).flatten(2, 3)[..., :height, :width]


@kernel
def _products(assignment: np.ndarray, fine: np.ndarray, coarse: np.ndarray, tall: int, wide: int) -> None:
    images, height, width, channels = fine.shape
    for image in range(images):
        for y in range(height):
            for x in range(width):
                pixel = ((image * height + y) * width + x) * channels
                corner = (image * coarse.shape[1] + y // tall) * coarse.shape[2] + x // wide
                for k in range(9):
                    seed, products = (corner + k // 3 * coarse.shape[2] + k % 3) * channels, splat(fine.dtype.type(0))
                    for block in range(0, channels, WIDTH):
                        products = add_product(products, load(fine, pixel + block), load(coarse, seed + block))
                    assignment[image, k, y, x] = total(products)


@kernel
def _to_pixels(assignment: np.ndarray, fine: np.ndarray, coarse: np.ndarray, tall: int, wide: int) -> None:
    images, height, width, channels = fine.shape
    for image in range(images):
        for y in range(height):
            for x in range(width):
                corner = (image * coarse.shape[1] + y // tall) * coarse.shape[2] + x // wide
                for block in range(0, channels, WIDTH):
                    value = splat(fine.dtype.type(0))
                    for k in range(9):
                        seed = load(coarse, (corner + k // 3 * coarse.shape[2] + k % 3) * channels + block)
                        value = add_product(value, splat(assignment[image, k, y, x]), seed)
                    store(fine, ((image * height + y) * width + x) * channels + block, value)


@kernel
def _to_seeds(assignment: np.ndarray, fine: np.ndarray, coarse: np.ndarray, tall: int, wide: int) -> None:
    images, height, width, channels = fine.shape
    for image in range(images):
        for y in range(height):
            for x in range(width):
                corner = (image * coarse.shape[1] + y // tall) * coarse.shape[2] + x // wide
                for block in range(0, channels, WIDTH):
                    value = load(fine, ((image * height + y) * width + x) * channels + block)
                    for k in range(9):
                        seed = (corner + k // 3 * coarse.shape[2] + k % 3) * channels + block
                        store(coarse, seed, add_product(load(coarse, seed), splat(assignment[image, k, y, x]), value))
