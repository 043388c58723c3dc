"""A cache that is bounded by the weight of its values."""

from collections import OrderedDict
from threading import Lock
from typing import Generic, TypeVar

Value = TypeVar("Value")
# The owner comes first, so that all of one owner's values can be dropped.
Key = tuple[object, int, int]


class Cache(Generic[Value]):
    """Thread-safe. The least recently used values leave first."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._weight = 0
        self._values: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._lock = Lock()

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    def get(self, key: Key) -> Value | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def add(self, key: Key, value: Value, weight: int) -> Value:
        """Keeps `value` unless another thread was first, and returns the one that is kept."""
        with self._lock:
            if key in self._values:
                return self._values[key][0]
            self._values[key] = value, weight
            self._weight += weight
            while self._weight > self._budget:
                self._weight -= self._values.popitem(last=False)[1][1]
            return value

    def drop(self, owner: object) -> None:
        with self._lock:
            for key in [key for key in self._values if key[0] is owner]:
                self._weight -= self._values.pop(key)[1]

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._weight = 0
