"""`redirect`, for git's smudge filter."""

from zipoverlay.project.redirect import filtered

__all__ = ["filtered"]
