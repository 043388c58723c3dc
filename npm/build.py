"""Builds the npm packages. `scripts/package` runs it with the Python that is to be bundled."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from licences import write_licences

from zipoverlay import __version__

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / "build" / "npm"
DIST = HERE.parent / "dist"

_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}
_PLATFORM_PACKAGE = re.compile(rf"(zipoverlay-[a-z0-9]+-[a-z0-9]+)-{re.escape(__version__)}\.tgz")
_MOST_BYTES = 40 * 10**6


def build_program() -> None:
    """The package for this platform, named as Node names that."""
    cpu = _ARCHITECTURES[platform.machine().lower()]
    name = f"zipoverlay-{sys.platform}-{cpu}"
    folder = WORK / name
    _freeze(folder)
    fields: dict[str, object] = {
        "description": f"The program behind the zipoverlay package, for {sys.platform} on {cpu}",
        "os": [sys.platform],
        "cpu": [cpu],
        "preferUnplugged": True,
    }
    readme = f"# {name}\n\nThe program that the `zipoverlay` package starts. Install that one.\n"
    if sys.platform == "linux":
        glibc = _oldest_glibc(folder / "bin")
        headers = _output("readelf", "--program-headers", folder / "bin/zipoverlay")
        (loader,) = re.findall(r"interpreter: (.+)\]", headers)
        fields |= {"libc": ["glibc"], "zipoverlay": {"glibc": glibc, "loader": loader}}
        readme += f"It needs glibc {glibc} or newer, and zlib.\n"
    readme += "The licences of what it bundles are in `licences/`.\n"
    (folder / "README.md").write_text(readme, encoding="utf-8")
    _pack(folder, name, fields)


def build_launcher() -> None:
    """It names only the platforms that were built: Yarn fails on a name that it cannot resolve."""
    built = sorted(m[1] for file in os.listdir(DIST) if (m := _PLATFORM_PACKAGE.fullmatch(file)))
    if not built:
        raise SystemExit(f"package: {DIST} has no platform's package of version {__version__}")
    folder = Path(shutil.copytree(HERE / "launcher", WORK / "zipoverlay"))
    fields = json.loads((folder / "package.json").read_bytes())
    _pack(
        folder, "zipoverlay", fields | {"optionalDependencies": dict.fromkeys(built, __version__)}
    )


def _freeze(folder: Path) -> None:
    frozen, scratch = WORK / "frozen", WORK / "scratch"
    options = "--log-level=ERROR", f"--distpath={frozen}", f"--workpath={scratch}"
    # On Windows, conda's libraries are found through PATH.
    path = os.pathsep.join([str(Path(sys.prefix, "Library", "bin")), os.environ["PATH"]])
    subprocess.run(
        [sys.executable, "-P", "-m", "PyInstaller", *options, HERE / "program/zipoverlay.spec"],
        env={**os.environ, "PATH": path, "PYINSTALLER_CONFIG_DIR": str(scratch)},
        check=True,
    )
    shutil.copytree(frozen / "bin", folder / "bin")  # With no symlinks, which npm would drop.
    sources = json.loads((scratch / "zipoverlay/sources.json").read_bytes())
    write_licences(map(Path, filter(None, sources)), folder / "licences")


def _oldest_glibc(folder: Path) -> str:
    """The newest version of a symbol that any of the binaries asks for."""
    symbols = _output("readelf", "--version-info", folder / "zipoverlay", *folder.rglob("*.so*"))
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", symbols)
    return "{}.{}".format(*max((int(major), int(minor)) for major, minor in versions))


def _pack(folder: Path, name: str, fields: dict[str, object]) -> None:
    manifest = {"name": name, "version": __version__, **fields}
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    _output("npm", "pack", "--loglevel=error", f"--pack-destination={DIST}", folder)
    packed = DIST / f"{name}-{__version__}.tgz"
    if (size := packed.stat().st_size) > _MOST_BYTES:
        packed.unlink()
        raise SystemExit(f"package: {name} would be {size:,} bytes, over {_MOST_BYTES:,}")
    print(f"{os.path.relpath(packed)} ({size:,} bytes)")


def _output(program: str, *arguments: str | Path) -> str:
    found = shutil.which(program) or sys.exit(f"package: install {program} first")
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output([found, *arguments], env=environment, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package")
    text = "pack only the launcher, for the platforms' packages that are in dist/"
    parser.add_argument("--launcher-only", action="store_true", help=text)
    options = parser.parse_args()
    shutil.rmtree(WORK, ignore_errors=True)
    DIST.mkdir(exist_ok=True)
    for earlier in DIST.glob("zipoverlay*.tgz"):
        if not earlier.name.endswith(f"-{__version__}.tgz"):
            earlier.unlink()
    if not options.launcher_only:
        build_program()
    build_launcher()


if __name__ == "__main__":
    main()
