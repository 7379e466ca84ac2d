"""Attributes that are computed when first read."""

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """Without the lock that Python 3.11 shares between all instances: it hangs a child forked while it is held."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
