"""`evolve` is a quick `dataclasses.replace`, for the large values that every commit copies: calls, pauses and scopes.

The standard one reads each field and calls the constructor, which took 4% of an approval's CPU. This one copies
the instance's dictionary. So it raises `TypeError` for a class with slots, and runs no `__post_init__`.
"""

from typing import TYPE_CHECKING

__all__ = ["evolve"]

if TYPE_CHECKING:
    # mypy then checks each change's name and type.
    from dataclasses import replace as evolve
else:

    def evolve(value, /, **changes):
        copy = object.__new__(type(value))
        vars(copy).update(vars(value), **changes)
        return copy
