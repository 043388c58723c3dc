"""Large overlays for the index's scenarios: empty files in folders of 20, over one small zip."""

import os
import zipfile

from bench import workspace

ARCHIVE = "p.zip"
FOLDER_SIZE = 20
_FAN_OUT = 250


def path_of(number, depth):
    """The tree path of a file that lies `depth` steps below the archive."""
    folder, file = divmod(number, FOLDER_SIZE)
    steps = [f"dir{folder:05}", f"file{file:02}.js"]
    if depth > 2:
        steps = [*["nested"] * (depth - 3), f"group{folder // _FAN_OUT:03}", *steps]
    return "/".join([ARCHIVE, *steps])


def cache_with(files, depth):
    """A folder of zips, beside an overlay that has this many files."""

    def build(root):
        (root / "cache").mkdir()
        with zipfile.ZipFile(root / "cache" / ARCHIVE, "w") as archive:
            archive.writestr("package.json", "{}")
        for number in range(files):
            path = f"{root}/overlay/{path_of(number, depth)}"
            if number % FOLDER_SIZE == 0:
                os.makedirs(os.path.dirname(path))
            os.mknod(path)

    return workspace.prepared(f"overlay-{files}-{depth}", build) / "cache"
