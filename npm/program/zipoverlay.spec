# PyInstaller's recipe: one folder, since one file would unpack itself at every start.
# npm/build.py runs it, and reads sources.json for the licences.

import json
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files

import zipoverlay

LIBARCHIVE = {
    "linux": "lib/libarchive.so.13",
    "darwin": "lib/libarchive.13.dylib",
    "win32": "Library/bin/archive.dll",
}[sys.platform]
OTHER_PLATFORM = "posix" if sys.platform == "win32" else "windows"
# Whatever the standard library and our dependencies import only for uses that we do not have.
UNUSED = """
    _pyrepl asyncio cffi curses doctest fsspec multiprocessing pdb pkg_resources pydoc readline
    setuptools sqlite3 tkinter unittest xml xmlrpc
""".split()

# Commands and self-started modules are imported by name, which no analysis finds.
package = Path(zipoverlay.__file__).parent
modules = [
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in package.rglob("*.py")
    if OTHER_PLATFORM not in path.relative_to(package).parts
]

analysis = Analysis(
    [f"{SPECPATH}/main.py"],
    binaries=[(f"{sys.prefix}/{LIBARCHIVE}", ".")],
    datas=collect_data_files("zipoverlay"),
    hiddenimports=[*modules, "_cffi_backend"],
    excludes=UNUSED,
    # As files too, for tracebacks, and for a lingering server to notice an upgrade by.
    module_collection_mode={"zipoverlay": "pyz+py"},
)
# PyInstaller only logs a module that it cannot compile.
if lost := set(modules) - {name for name, _, _ in analysis.pure}:
    raise SystemExit(f"package: cannot bundle {', '.join(sorted(lost))}")
# What it finds by following `ctypes` calls is the build machine's, and belongs to the system.
prefix = Path(sys.prefix).resolve()
binaries = [each for each in analysis.binaries if Path(each[1]).resolve().is_relative_to(prefix)]
first = [("before_bootstrap", f"{SPECPATH}/before_bootstrap.py", "PYSOURCE")]
# These adapt functions that we never call, and their imports would slow every start.
needless = ("pyi_rth_inspect", "pyi_rth_pkgutil")
scripts = [each for each in analysis.scripts if each[0] not in needless]
program = EXE(first, PYZ(analysis.pure), scripts, exclude_binaries=True, name="zipoverlay")
COLLECT(program, binaries, analysis.datas, name="bin", strip=sys.platform == "linux")

collected = (*analysis.pure, *binaries, *analysis.datas, *program.toc)
Path(workpath, "sources.json").write_text(json.dumps([source for _, source, _ in collected]))
