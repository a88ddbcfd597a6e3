"""Arrays of records, so that kernels can name a row's fields in place of numbering its columns."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeVar, get_args, get_type_hints

import numpy as np

R = TypeVar("R")


class Records(Protocol[R]):
    """A NumPy array of records of one class. A record that is taken from it is a view, and not a copy."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[R]: ...

    def __getitem__(self, index: Any) -> R: ...

    def __setitem__(self, index: Any, record: R) -> None: ...


def zeroed(kind: type, *shape: int) -> Any:
    """Return an array of records that have the fields of a class, all 0.

    The class only names the fields, and has no instances. A field is a `float`, even if it holds a count or an index,
    or an array of floats whose shape is given as in `Annotated[Floats, 2, 3]`.
    """
    hints = get_type_hints(kind, include_extras=True)
    fields = [(name, np.float64, get_args(hint)[1:]) for name, hint in hints.items()]
    return np.zeros(shape, np.dtype(fields, align=True)).view(np.recarray)


def clear(records: Any, rows: Any) -> None:
    """Set every field of these rows to 0."""
    records[rows] = 0
