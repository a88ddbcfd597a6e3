"""Dealing episodes into batches that can share arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

MOST_CELLS = 1 << 20  # in one array of a batch: more makes fewer calls, and fewer stay in the processor's cache


def batches(shapes: Iterable[tuple[Hashable, int]]) -> Iterator[list[int]]:
    """Yield the positions of episodes that belong together.

    `shapes` has, for each episode, what must be equal within a batch, and the cells that it takes in the largest array.
    """
    alike: dict[tuple[Hashable, int], list[int]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        alike[shape].append(place)
    for (_, cells), places in alike.items():
        size = max(MOST_CELLS // max(cells, 1), 1)
        for start in range(0, len(places), size):
            yield places[start : start + size]
