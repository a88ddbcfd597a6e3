"""Small dense matrices inside kernels, which cannot call LAPACK."""

import math

from slopewise.compiled.jit import vector_call
from slopewise.compiled.types import Floats


@vector_call
def invert(matrix: Floats, size: int) -> float:
    """Invert the positive definite top left square in place (Gauss and Jordan), and return its log determinant."""
    log_determinant = 0.0
    for k in range(size):
        pivot_row, pivot = matrix[k], max(matrix[k, k], 1e-300)
        log_determinant, pivot_row[k] = log_determinant + math.log(pivot), 1.0
        for j in range(size):
            pivot_row[j] /= pivot
        for i in range(size):
            row, factor = matrix[i], matrix[i, k]
            if i != k:
                row[k] = 0.0
                for j in range(size):
                    row[j] -= factor * pivot_row[j]
    return log_determinant


@vector_call
def cholesky(matrix: Floats, size: int) -> None:
    """Turn the top left square into its lower triangular root. A direction without variance gets zeros."""
    for j in range(size):
        for i in range(j, size):
            rest, pivot = matrix[i, j] - dot(matrix[i, :j], matrix[j, :j]), matrix[j, j]
            matrix[j, i] = 0.0
            matrix[i, j] = math.sqrt(max(rest, 0.0)) if i == j else rest / pivot if pivot > 0 else 0.0


@vector_call
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total
