"""The hidden command `redirect`, which git's smudge filter runs on the manifest."""

from zipoverlay.project.redirect import filtered

__all__ = ["filtered"]
