"""Raises a symmetric matrix's eigenvalues to a floor. A matrix here is `size` unpadded rows."""

from __future__ import annotations

from streamhmm.kernels.arithmetic import copy
from streamhmm.kernels.runtime.language import Floats, kernel, lane, splat, sqrt

NARROWEST = 1e-10  # of the widest direction, whose rounding must not swamp it
MOST_SWEEPS, NEGLIGIBLE = 40, 1e-17


@kernel
def find_lift(matrix: Floats, spare: Floats, size: int) -> bool:
    """Whether an eigenvalue may be under the floor of 1; `matrix` is then what must be added."""
    trace = 0.0
    for a in range(size):
        trace += matrix[a * size + a]
    copy(spare, matrix, size * size)
    if _all_above(spare, size, max(1.0, NARROWEST * trace)):
        return False
    _diagonalise(matrix, spare, size)
    floor = 1.0
    for a in range(size):
        floor = max(floor, NARROWEST * matrix[a * size + a])
    for a in range(size):
        root = root_of(max(floor - matrix[a * size + a], 0.0))
        for b in range(size):
            spare[a * size + b] *= root
    for a in range(size):
        for b in range(size):
            total = 0.0
            for c in range(size):
                total += spare[c * size + a] * spare[c * size + b]
            matrix[a * size + b] = total
    return True


@kernel
def _all_above(matrix: Floats, size: int, floor: float) -> bool:
    """By whether elimination leaves matrix - floor I with positive pivots. It spoils the matrix."""
    for a in range(size):
        pivot = matrix[a * size + a] - floor
        if not pivot > 0.0:
            return False
        for b in range(a + 1, size):
            factor = matrix[a * size + b] / pivot
            for c in range(b, size):
                matrix[b * size + c] -= factor * matrix[a * size + c]
    return True


@kernel
def _diagonalise(matrix: Floats, vectors: Floats, size: int) -> None:
    """Jacobi's rotations: the eigenvalues end on the diagonal, and their vectors in rows."""
    for cell in range(size * size):
        vectors[cell] = 0.0 if cell % (size + 1) else 1.0
    for _ in range(MOST_SWEEPS):
        turned = False
        for a in range(size):
            for b in range(a):
                own, other, both = matrix[a * size + a], matrix[b * size + b], matrix[a * size + b]
                if abs(both) > NEGLIGIBLE * (abs(own) + abs(other)):
                    ratio = (other - own) / (2.0 * both)
                    tangent = 1.0 / (abs(ratio) + root_of(ratio * ratio + 1.0))
                    tangent = -tangent if ratio < 0.0 else tangent
                    _rotate(matrix + a * size, matrix + b * size, 1, size, tangent)
                    _rotate(matrix + a, matrix + b, size, size, tangent)
                    _rotate(vectors + a * size, vectors + b * size, 1, size, tangent)
                    matrix[a * size + b] = matrix[b * size + a] = 0.0
                    turned = True
        if not turned:
            break


@kernel
def _rotate(first: Floats, second: Floats, step: int, size: int, tangent: float) -> None:
    cosine = 1.0 / root_of(tangent * tangent + 1.0)
    for at in range(0, size * step, step):
        x, y = first[at], second[at]
        first[at], second[at] = cosine * (x - tangent * y), cosine * (y + tangent * x)


@kernel
def root_of(x: float) -> float:
    return lane(sqrt(splat(x)), 0)
