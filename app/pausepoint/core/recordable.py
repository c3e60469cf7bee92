"""What fits in a record. A value is checked before anyone is asked, since what is not recorded cannot run."""

from pausepoint import jsonvalue
from pausepoint.errors import InvalidValue
from pausepoint.jsonvalue import Json

# A CHAP envelope takes 1 MiB and 64 levels, and a patched artefact 100,000 values. These leave room for the
# envelope's own fields, a note, and the JSON Pointer that is listed for each number written as a string.
MAX_BYTES = 400_000
MAX_DEPTH = 40
MAX_VALUES = 20_000


def check_recordable(value: Json, what: str) -> None:
    if jsonvalue.deeper_than(value, MAX_DEPTH):
        raise InvalidValue(f"{what} cannot be recorded: more than {MAX_DEPTH} levels deep")
    size = len(jsonvalue.encode(value))
    values = 0
    stack = [(value, 32)]
    while stack:
        node, pointer_size = stack.pop()
        values += 1
        if isinstance(node, dict):
            stack += [(child, pointer_size + 2 * len(jsonvalue.encode(key))) for key, child in node.items()]
        elif isinstance(node, list):
            stack += [(child, pointer_size + 6) for child in node]
        elif isinstance(node, float) or (isinstance(node, int) and abs(node) >= 2**53):
            size += pointer_size
    if size > MAX_BYTES or values > MAX_VALUES:
        raise InvalidValue(
            f"{what} cannot be recorded: more than {MAX_BYTES:,} bytes or {MAX_VALUES:,} values"
        )
