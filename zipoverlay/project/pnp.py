"""The service of a Plug'n'Play project, and the part that it shares with a lent tree's."""

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git.filter import CleanFilter
from zipoverlay.project import links, recovery, redirect
from zipoverlay.project.service import ProjectService
from zipoverlay.project.virtual_links import virtual_links
from zipoverlay.server.service import make_folder
from zipoverlay.view import Folder
from zipoverlay.view.project import project_view, sealed
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY


class RedirectingService(ProjectService):
    _git_version: object = None
    _filter: CleanFilter | None = None

    def start(self) -> None:
        self._filter = CleanFilter.of(self.project.root)
        super().start()

    def close(self) -> None:
        super().close()
        if self._filter is not None:
            self._filter.remove_if_orphaned()

    def follow(self) -> None:
        super().follow()
        # A repository may be made under a mount, or stop ignoring the manifest.
        root = self.project.root
        version = system.file_version(root / ".gitignore"), bool(CleanFilter.of(root))
        if self._git_version not in (None, version) and redirect.is_applied(self.project):
            redirect.protect(self.project)
        self._git_version = version

    def is_obsolete(self) -> bool:
        """As after an install on a branch that has another linker, or lacks the plugin."""
        project = Project(self.project.root)
        return (project.has_tree or not project.is_enabled()) and not redirect.is_applied(project)

    def in_use_elsewhere(self, flags: str) -> ZipOverlayError:
        return ZipOverlayError(
            f"{self.project.root} is in use in another container, with another {flags}: "
            "use the same, or wait until that has ended"
        )


class ViewService(RedirectingService):
    def apply(self, *, is_alone: bool) -> None:
        project, options = self.project, recovery.shared_options(self.plan)
        if not is_alone and recovery.sealed_options(project) not in (None, options):
            raise self.in_use_elsewhere("--overlay or --read-only")
        if links.recorded_layout(project) is not None:
            raise self.in_use_elsewhere("--node-modules")
        if is_alone and self.plan.backend.name == "fuse":
            # Under a mount a copy would fall behind, and after a reboot Node would use it.
            projects.drop(projects.view_store(str(project.view)), keep_folder=True)
        make_folder(project.view)
        self.show_packages(self._describe)
        self._place_links()
        redirect.apply(project, self.catalog.manifest, replace=is_alone)

    def update(self, *, has_new_packages: bool) -> None:
        """The redirect comes first, since Node then waits for the view and misses no edit."""
        if has_new_packages or not all(map(redirect.is_in, self.project.pnp_files)):
            redirect.apply(self.project, self.catalog.manifest, replace=False)
        if has_new_packages:
            self.backend.refresh()
        self._place_links()

    def _describe(self) -> Folder:
        catalog = self.catalog
        view = project_view(catalog.manifest, catalog.names(), catalog.unfetched())
        seal = b"%b\n%b" % (catalog.manifest.view_id.encode(), recovery.shared_options(self.plan))
        return sealed(view, {READY.encode(): seal})

    def _place_links(self) -> None:
        try:
            links.place(self.project, virtual_links(self.catalog.manifest))
        except (OSError, ZipOverlayError) as error:
            warn(f"warning: native programs will not find the workspaces that have peers: {error}")
