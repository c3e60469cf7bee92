"""The JSON Patch between two states, in time that is bounded whatever their size.

`jsonpatch` finds shorter patches, but it walks every value in Python: half a second of the event loop for a
list of 20,000 rows. Here equal values are recognised by their encoding, and a change that would take too long
to locate replaces the value that holds it.
"""

from pausepoint.jsonvalue import Json, JsonObject, encode

_MOST_VALUES_COMPARED = 5000
# Each level encodes its values again.
_MOST_LEVELS = 8
# Browsers refuse to patch through these keys, which guards against prototype pollution.
_GUARDED_KEYS = ("__proto__", "constructor")


def between(before: Json, after: Json) -> list[JsonObject]:
    """An RFC 6902 patch that turns `before` into `after`. It is empty if they are the same."""
    patch = _Patch()
    patch.compare(before, after, "")
    return patch.operations


class _Patch:
    def __init__(self) -> None:
        self.operations: list[JsonObject] = []
        self._budget = _MOST_VALUES_COMPARED

    def compare(self, before: Json, after: Json, path: str) -> None:
        if _same(before, after):
            return
        if path.count("/") < _MOST_LEVELS and type(before) is type(after):
            if isinstance(after, list) and self._lists(before, after, path):
                return
            if isinstance(after, dict) and self._objects(before, after, path):
                return
        self.operations.append({"op": "replace", "path": path, "value": after})

    def _objects(self, before: JsonObject, after: JsonObject, path: str) -> bool:
        if any(key in before or key in after for key in _GUARDED_KEYS) or not self._afford(before, after):
            return False
        self.operations += [
            {"op": "remove", "path": _pointer(path, key)} for key in before if key not in after
        ]
        for key, value in after.items():
            if key in before:
                self.compare(before[key], value, _pointer(path, key))
            else:
                self.operations.append({"op": "add", "path": _pointer(path, key), "value": value})
        return True

    def _lists(self, before: list[Json], after: list[Json], path: str) -> bool:
        # A long list that only grew or shrank at one end is the common case, and costs no budget.
        start, shared = 0, min(len(before), len(after))
        if _same(before[:shared], after[:shared]):
            start, before, after = shared, before[shared:], after[shared:]
        elif _same(before[-shared:], after[-shared:]):
            before, after = before[:-shared], after[:-shared]
        if not self._afford(before, after):
            return False
        for position, value in enumerate(after):
            if position < len(before):
                self.compare(before[position], value, f"{path}/{start + position}")
            else:
                self.operations.append({"op": "add", "path": f"{path}/{start + position}", "value": value})
        self.operations += [
            {"op": "remove", "path": f"{path}/{start + len(after)}"} for _ in before[len(after) :]
        ]
        return True

    def _afford(self, before: Json, after: Json) -> bool:
        cost = max(len(before), len(after))
        if cost > self._budget:
            return False
        self._budget -= cost
        return True


def _same(before: Json, after: Json) -> bool:
    # Python takes `True` for 1, and JSON does not.
    return before is after or (before == after and encode(before) == encode(after))


def _pointer(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
