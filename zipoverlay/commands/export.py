"""`export`: one workspace and its dependencies as a folder, archive or image for plain Node."""

from zipoverlay.commands.notices import unapplied_warning
from zipoverlay.commands.project import Progress, no_progress, open_project
from zipoverlay.errors import warn
from zipoverlay.export.run import Exported, ExportOptions, run_export

__all__ = ["ExportOptions", "Exported", "export"]


def export(
    destination: str,
    options: ExportOptions,
    *,
    overlay: str | None = None,
    progress: Progress = no_progress,
) -> Exported:
    with open_project(overlay) as (project, tree):
        if warning := unapplied_warning(tree.overlay, project):
            warn(warning)
        return run_export(project, tree, destination, options, lambda m: progress(m, "Exporting"))
