"""DID, adjusted DID and Fisher's ratio of each column."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._engine.blocks import BLOCK_CELLS, Block, Rows
from .._engine.cells import Cells, cells_of
from .._engine.moments import Profile, divide, profile, relative_variances
from .._typing import Array
from . import _formulas as did

# The ratio of a pair of classes that are constant and differ.
FISHER_CAP = 1e12

# The most numbers in one table of shape (classes, classes, columns).
_TABLE_CELLS = 2**20


def column_did(rows: Rows, sample: Array | None) -> Array:
    """Return the paper's index, summed over the rows in the mask `sample`."""
    return _by_strips(rows, partial(_did_pairs, sample=sample))


def column_adjusted_did(rows: Rows, sample: Array | None) -> Array:
    """Return the adjusted index, summed over the rows in the mask `sample`."""
    return _by_strips(rows, partial(_adjusted_pairs, sample=sample))


def column_fisher_ratio(rows: Rows) -> Array:
    """Return the mean of Fisher's ratio over the pairs of classes."""
    return _by_strips(rows, _fisher_pairs)


def map_adjusted_pairs(
    rows: Rows, sample: Array | None, condense: Callable[[Array], Any]
) -> list[Any]:
    """Condense, for each strip of columns in turn, the adjusted index of every pair.

    `condense` gets an array of shape (classes, classes, columns of the strip), with
    NaN for a pair that cannot be scored, and nothing of meaning on its diagonal.
    """
    return _map_pairs(rows, partial(_adjusted_pairs, sample=sample), condense)


def _by_strips(rows: Rows, pairs: Callable[[Rows, Profile], Array]) -> Array:
    return np.concatenate(_map_pairs(rows, pairs, did.mean_over_pairs))


def _map_pairs(
    rows: Rows,
    pairs: Callable[[Rows, Profile], Array],
    condense: Callable[[Array], Any],
) -> list[Any]:
    def score(strip: Rows) -> Any:
        classes = profile(strip)
        return condense(did.drop_classes(pairs(strip, classes), classes.sizes > 1))

    return rows.map_strips(score, max(1, _TABLE_CELLS // rows.n_classes**2))


def _fisher_pairs(rows: Rows, classes: Profile) -> Array:
    variances = relative_variances(rows, classes)
    means = divide(classes.means - classes.low.min(axis=0), classes.spans)
    means[classes.weights == 0] = 0
    gaps = (means[:, None] - means[None, :]) ** 2
    spreads = variances[:, None] + variances[None, :]
    capped = gaps > FISHER_CAP * spreads
    return np.where(capped, FISHER_CAP, divide(gaps * ~capped, spreads))


def _did_pairs(rows: Rows, classes: Profile, sample: Array | None) -> Array:
    has_nan, centres = rows.has_nan, classes.means
    farthest = np.maximum(classes.high - centres, centres - classes.low)
    radii = _positive(farthest, classes.spans)

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, has_nan)
        return [cells.present(), _other_sums(cells, block.label, centres, radii)]

    weights, sums = _summed(rows, sample).by_class(kernel, [np.add] * 2)
    ratios = divide(sums / radii, weights[:, None], np.nan)
    return did.paper_pairs(ratios, classes.weights)


def _adjusted_pairs(rows: Rows, classes: Profile, sample: Array | None) -> Array:
    has_nan, centres = rows.has_nan, classes.means
    factors = did.leave_one_out(classes.sizes)
    spreads = factors * _mean_deviations(rows, classes)
    radii = _positive(did.shared_radii(spreads), classes.spans)

    def kernel(block: Block) -> list[Array]:
        cells, label = cells_of(block, has_nan), block.label
        to_other = _other_sums(cells, label, centres, radii[label])
        # min(factor * distance, R) = factor * min(distance, R / factor)
        caps = radii[label] / np.maximum(factors[label], 1)
        own, to_own = cells.distances(centres[label]), np.zeros_like(centres)
        for others in _other_classes(label, len(centres), cells):
            scratch = cells.scratch(caps[others])
            to_own[others] = cells.capped_total(own, caps[others], scratch)
        return [cells.present(), to_other, to_own * factors[label]]

    weights, *sums = _summed(rows, sample).by_class(kernel, [np.add] * 3)
    return did.adjusted_pairs(
        *(divide(s / radii, weights[:, None], np.nan) for s in sums)
    )


def _mean_deviations(rows: Rows, classes: Profile) -> Array:
    has_nan, centres = rows.has_nan, classes.means

    def kernel(block: Block) -> list[Array]:
        cells = cells_of(block, has_nan)
        return [cells.total(cells.distances(centres[block.label]))]

    return divide(rows.by_class(kernel, [np.add])[0], classes.weights)


def _summed(rows: Rows, sample: Array | None) -> Rows:
    return rows if sample is None else rows.only(sample)


def _positive(radii: Array, spans: Array) -> Array:
    """Replace a zero radius by a power of two far below any distance but zero."""
    exponents = np.maximum(np.frexp(spans)[1] - 200, -1000)
    return np.where(radii > 0, radii, np.ldexp(1.0, exponents))


def _other_classes(label: int, n_classes: int, cells: Cells) -> Iterator[slice]:
    """Group the other classes, so that a small block still fills the cache."""
    step = max(1, BLOCK_CELLS // (8 * cells.values.size + 1))
    for first, end in (0, label), (label + 1, n_classes):
        for start in range(first, end, step):
            yield slice(start, min(start + step, end))


def _other_sums(cells: Cells, label: int, centres: Array, radii: Array) -> Array:
    """Sum the distances to each other class's centre, capped at its radius."""
    sums = np.zeros_like(centres)
    for others in _other_classes(label, len(centres), cells):
        distances = cells.distances(centres[others], cells.scratch(centres[others]))
        sums[others] = cells.capped_total(distances, radii[others], distances)
    return sums
