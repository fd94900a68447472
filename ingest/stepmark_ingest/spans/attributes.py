"""OpenTelemetry attributes, which arrive typed or plain, and flat or nested."""

import re
from functools import cache, cached_property, lru_cache
from typing import Any

from stepmark_ingest.values import Json, decoded, dig, first, items, mapping, objects, text

_MAX_KEY_DEPTH = 12
_TYPE = re.compile(r"(string|bool|int|double|array|kvlist|bytes)(Value|_value)")
_INTEGER = re.compile(r"-?[0-9]{1,19}")


class Attributes:
    def __init__(self, flat: Json) -> None:
        self._flat = flat
        self._branches = frozenset().union(*map(_prefixes, flat))
        self._is_nested = dict in map(type, flat.values())

    def get(self, *keys: str) -> Any:
        """The first of these dotted keys that has a value, or has keys below it."""
        for key in keys:
            # A span lacks most of the keys that are asked for, and looking below each is a fifth of reading it.
            if key in self._flat:
                value = self._flat[key]
            elif key in self._branches or self._is_nested:
                value = self._below(key)
            else:
                continue
            if value is not None:
                return value
        return None

    @cached_property
    def _tree(self) -> Json:
        return _nested(self._flat)

    def _below(self, key: str) -> Any:
        node: Any = self._tree
        for part in _parts(key):
            if type(node) is not dict or (node := node.get(part)) is None:
                return None
        return node


@cache
def _parts(key: str) -> list[str]:
    return key.split(".")


@lru_cache(maxsize=4096)
def _prefixes(key: str) -> frozenset[str]:
    parts = key.split(".", _MAX_KEY_DEPTH)
    return frozenset(".".join(parts[:depth]) for depth in range(1, len(parts)))


def plain(attributes: Any) -> Json:
    """A mapping, from a mapping or from OTLP's or Jaeger's list of keys and values."""
    attributes = decoded(attributes)
    if isinstance(attributes, dict):
        return attributes
    return {key: _value(pair.get("value")) for pair in objects(attributes) if (key := text(pair.get("key")))}


def untyped(body: Any) -> Any:
    """A log record's body, which OTLP wraps in its type and an SDK's own exporter does not."""
    return _value(body) if len(mapping(body)) == 1 and _TYPE.fullmatch(*body) else body


def listed(value: Any, wrapper: str) -> list[Json]:
    """The objects in a list or under numbered keys, each taken out of its `wrapper` if it has one."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(filter(str.isdecimal, value), key=lambda key: (len(key), key))]
    return [mapping(item.get(wrapper)) or item for item in map(_nested, objects(value))]


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    if (array := first(typed, "arrayValue", "array_value")) is not None:
        return [_value(item) for item in items(dig(array, "values"))]
    if (pairs := first(typed, "kvlistValue", "kvlist_value")) is not None:
        return plain(dig(pairs, "values"))
    # JSON has no 64-bit integers, so OTLP writes them as strings.
    if isinstance(whole := first(typed, "intValue", "int_value"), str) and _INTEGER.fullmatch(whole):
        return int(whole)
    return next(iter(typed.values()), None)


def _nested(flat: Json) -> Json:
    tree: Json = {}
    branches: dict[tuple[str, ...], Json] = {(): tree}
    for key, value in flat.items():
        *path, leaf = key.split(".", _MAX_KEY_DEPTH)
        node = tree
        for depth, part in enumerate(path, 1):
            if (prefix := tuple(path[:depth])) not in branches:
                branches[prefix] = node[part] = dict(mapping(node.get(part)))
            node = branches[prefix]
        node.setdefault(leaf, value)
    return tree
