"""`export`: one workspace and its dependencies as a folder, archive or image for plain Node."""

from zipoverlay.commands.notices import edit_notices
from zipoverlay.commands.project import Progress, no_progress, open_workset
from zipoverlay.errors import warn
from zipoverlay.export.run import Exported, ExportOptions, run_export
from zipoverlay.history.saving import update
from zipoverlay.history.store import open_history

__all__ = ["ExportOptions", "Exported", "export"]


def export(
    destination: str,
    options: ExportOptions,
    *,
    overlay: str | None = None,
    progress: Progress = no_progress,
) -> Exported:
    with open_workset(overlay) as (project, workset):
        with open_history(project.root) as history:
            update(history, workset)  # In memory, if it cannot be written.
            for line in edit_notices(history, workset):
                warn(line)
        tree = workset.tree
        return run_export(project, tree, destination, options, lambda m: progress(m, "Exporting"))
