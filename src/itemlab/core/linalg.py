"""Linear algebra on the thread pool, with digits that do not depend on the number of threads.

All of it works in fixed tiles. A threaded LAPACK would choose its own, by the number of threads.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from itemlab.core.arrays import Floats, slices
from itemlab.core.pool import parallel_map

_TILE = 160


@dataclass(frozen=True, eq=False)
class Inverse:
    """Of a positive definite matrix L L'. Its entries, which cost twice what L did, are made on demand."""

    _factor: Floats  # L, with the inverse of each tile on the diagonal in that tile's place

    @classmethod
    def of(cls, matrix: Floats, *, overwrite: bool = False) -> "Inverse | None":
        """By Cholesky's method; None if the symmetric matrix is not positive definite."""
        tiles, factor = slices(len(matrix), _TILE), matrix if overwrite else np.zeros(matrix.shape)
        for k, own in enumerate(tiles):
            done = factor[own, : own.start]
            corner, failed = lapack.dpotrf(matrix[own, own] - done @ done.T, lower=True)
            if failed or not np.isfinite(corner).all():
                return None
            factor[own, own] = lapack.dtrtri(corner, lower=True)[0]

            def extend(other: slice, own: slice = own, done: Floats = done) -> None:
                factor[other, own] = (matrix[other, own] - factor[other, : own.start] @ done.T) @ factor[own, own].T

            parallel_map(extend, tiles[k + 1 :])
        return cls(factor)

    def _whitened(self, vectors: Floats) -> Floats:
        """The inverse of L times `vectors`."""
        factor, out = self._factor, np.empty(vectors.shape)
        for own in slices(len(factor), _TILE):
            out[own] = factor[own, own] @ (vectors[own] - factor[own, : own.start] @ out[: own.start])
        return out

    def __matmul__(self, vectors: Floats) -> Floats:
        factor, out = self._factor, self._whitened(vectors)
        for own in reversed(slices(len(factor), _TILE)):
            out[own] = factor[own, own].T @ out[own]
            out[: own.start] -= factor[own, : own.start].T @ out[own]
        return out

    def between(self, columns: Floats) -> Floats:
        """`columns.T @ self @ columns`, in half the time."""
        tiles, out = slices(columns.shape[1], 2 * _TILE), np.empty((columns.shape[1],) * 2)
        whitened = parallel_map(lambda own: self._whitened(columns[:, own]), tiles)

        def multiply(pair: tuple[int, int]) -> None:
            j, k = pair
            out[tiles[j], tiles[k]] = product = whitened[j].T @ whitened[k]
            out[tiles[k], tiles[j]] = product.T

        parallel_map(multiply, [(j, k) for j in range(len(tiles)) for k in range(j + 1)])
        return out

    def toarray(self) -> Floats:
        """Named, like `diagonal`, as a sparse matrix has it."""
        return self._entries

    def diagonal(self) -> Floats:
        return self._entries.diagonal()

    @cached_property
    def _entries(self) -> Floats:
        factor, tiles = self._factor, slices(len(self._factor), _TILE)
        out = np.zeros(factor.shape)  # first the inverse of L

        def invert(column: slice) -> None:
            out[column, column] = factor[column, column]
            for own in tiles[tiles.index(column) + 1 :]:
                above = slice(column.start, own.start)
                out[own, column] = -factor[own, own] @ (factor[own, above] @ out[above, column])

        parallel_map(invert, tiles)
        for k, own in enumerate(tiles):

            def multiply(other: slice, own: slice = own) -> Floats:
                return out[own.start :, own].T @ out[own.start :, other]

            row = np.hstack(parallel_map(multiply, tiles[: k + 1]))
            out[own, : own.stop], out[: own.start, own] = row, row[:, : own.start].T
        return out


def positive_inverse(matrix: Floats) -> Floats | None:
    """The inverse of a symmetric matrix, or None if it is not positive definite."""
    inverse = Inverse.of(matrix)
    return inverse.toarray() if inverse else None
