"""Telling the user of the packages that Node loads more than once."""

from collections.abc import Sequence

from zipoverlay.layouts.model import Duplicate, PeerConflict

_NAMED = 12


def describe_duplicates(duplicates: Sequence[Duplicate]) -> str:
    """One line, with the most repeated first."""
    ranked = sorted(duplicates, key=lambda each: (-len(each.places), each.label))
    named = ", ".join(f"{each.label} ({len(each.places)} copies)" for each in ranked[:_NAMED])
    rest = f" and {len(ranked) - _NAMED} more" if len(ranked) > _NAMED else ""
    return f"hoisting duplicates these packages, and Node loads each copy anew: {named}{rest}"


def describe_peer_conflicts(conflicts: Sequence[PeerConflict]) -> str:
    (workspace, loaded, provided), more = conflicts[0], len(conflicts) - 1
    return (
        f"the workspace {workspace} loads {loaded}, though a dependent has {provided}"
        f"{f' (and {more} more like that)' if more else ''}: "
        "use one version, or --node-modules=isolated, which gives each dependent its own"
    )
