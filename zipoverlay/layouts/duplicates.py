"""Telling the user of the packages that a hoisted tree holds more than once."""

from collections.abc import Sequence

from zipoverlay.layouts import Duplicate

_NAMED = 12


def describe_duplicates(duplicates: Sequence[Duplicate]) -> str:
    """One line, with the most repeated first."""
    ranked = sorted(duplicates, key=lambda each: (-len(each.places), each.label))
    named = ", ".join(f"{each.label} ({len(each.places)} copies)" for each in ranked[:_NAMED])
    rest = f" and {len(ranked) - _NAMED} more" if len(ranked) > _NAMED else ""
    return f"hoisting duplicates these packages, and Node loads each copy anew: {named}{rest}"
