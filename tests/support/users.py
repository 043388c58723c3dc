"""Running a command without privileges, even when the tests run as root.

Root ignores file modes, so it cannot show what an ordinary user meets. All that this module does
to let such a user in happens inside a mount namespace of the command's own.
"""

import contextlib
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FUSE = Path("/dev/fuse")
USER = "nobody"


def as_ordinary_user(argv, *, cwd, owns=(), env=None, timeout=120):
    """Runs `argv` to its end, and returns a `CompletedProcess` with its output as text.

    Under root, the paths in `owns` are handed to the user for good, and mounts that the command
    makes are seen only by it and its children. `env` replaces the environment, as in `subprocess`.
    """
    argv = [os.fspath(word) for word in argv]
    env = dict(os.environ if env is None else env)
    if os.geteuid() != 0:
        return _run(argv, argv, cwd, env, timeout)

    user = _account()
    with tempfile.TemporaryDirectory(prefix="ordinary-user-") as scratch:
        home, stage = Path(scratch, "home"), Path(scratch, "stage")
        home.mkdir()
        stage.mkdir()
        os.chmod(scratch, 0o755)
        owned = [os.path.realpath(path) for path in (*owns, home)]
        # chown -R follows no symlink, so it stays inside the test's own folders.
        subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", "--", *owned], check=True)

        # Root's own XDG folders are closed to the user; without these, programs fall back on HOME.
        env = {
            name: value
            for name, value in env.items()
            if not (name.startswith("XDG_") and value == os.environ.get(name))
        }
        env.update(HOME=str(home), USER=USER, LOGNAME=USER)
        plan = {"stage": str(stage), "cwd": os.path.realpath(cwd), "owned": owned, "env": env}
        plan_file = Path(scratch, "plan.json")
        plan_file.touch(mode=0o600)
        plan_file.write_text(json.dumps(plan))
        unshare = ["unshare", "--mount", "--propagation", "private"]
        command = [*unshare, sys.executable, "-I", __file__, plan_file, *argv]
        return _run(command, argv, "/", None, timeout)


def _run(command, argv, cwd, env, timeout):
    # Files, not pipes: a daemon that the command leaves behind would hold a pipe open.
    with (
        tempfile.TemporaryFile("w+", errors="backslashreplace") as stdout,
        tempfile.TemporaryFile("w+", errors="backslashreplace") as stderr,
    ):
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        finally:
            finished = process.returncode is not None
            if not finished:
                _kill(process)
        stdout.seek(0)
        stderr.seek(0)
        if not finished:
            raise subprocess.TimeoutExpired(argv, timeout, stdout.read(), stderr.read())
        return subprocess.CompletedProcess(argv, process.returncode, stdout.read(), stderr.read())


def _kill(process):
    """Ends the command's process group and, if it has a namespace of its own, its daemons."""
    namespace = _mount_namespace(process.pid)
    if namespace not in (None, _mount_namespace("self")):
        members = [
            pid
            for pid in filter(str.isdigit, os.listdir("/proc"))
            if _mount_namespace(pid) == namespace
        ]
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _mount_namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt")
    except OSError:
        return None


def _enter(plan, argv):
    """Runs as root in the new namespace: opens the way, then becomes the user's command."""
    user = _account()
    stage, cwd = Path(plan["stage"]), Path(plan["cwd"])
    own = [cwd, *map(Path, plan["owned"])]
    os.umask(0o022)
    _detach_foreign_fuse_mounts(own)
    _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", stage)
    if FUSE.exists():
        os.mknod(stage / "fuse", stat.S_IFCHR, FUSE.stat().st_rdev)
        os.chmod(stage / "fuse", 0o666)
        _mount("--bind", stage / "fuse", FUSE)

    needed = [*own, CHECKOUT, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()]
    if _is_closed(cwd, user) and cwd.is_relative_to(Path(tempfile.gettempdir()).resolve()):
        needed += [path for path in cwd.iterdir() if not path.is_symlink()]
    _open_the_way(needed, stage, user)

    os.chdir(cwd)
    # The bounding set stays, because fusermount3 is setuid and needs it.
    drop = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", "--inh-caps=-all"]
    setpriv = shutil.which("setpriv")
    # Python ignores these signals, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(setpriv, [setpriv, *drop, "--", *argv], plan["env"])


def _detach_foreign_fuse_mounts(own):
    """A copy of another test's mount in this namespace would keep that test's server alive."""
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        source, escaped, kind = line.split()[:3]
        point = Path(os.fsdecode(escaped.decode("unicode_escape").encode("latin-1")))
        related = any(point.is_relative_to(path) or path.is_relative_to(point) for path in own)
        if kind.startswith(b"fuse") and b"zipoverlay" in source + kind and not related:
            command = ["umount", "--lazy", "--no-canonicalize", "--internal-only", "-n", point]
            subprocess.run(command, capture_output=True, check=False)


def _open_the_way(needed, stage, user):
    """Covers each closed ancestor with an open folder that holds only the needed paths."""
    covers = {}
    bound = []
    for path in sorted(set(needed)):
        closed = [folder for folder in (path, *path.parents) if _is_closed(folder, user)]
        if not closed:
            continue
        cover = covers.setdefault(closed[-1], stage / str(len(covers)))
        target = cover / path.relative_to(closed[-1])
        inside = [other for other in bound if path.is_relative_to(other)]
        if inside:
            if closed[0].is_relative_to(inside[0]) and closed[0] != path:
                sys.exit(f"{closed[0]} is closed to {USER}: add it to `owns`")
        elif closed[0] == path:
            target.mkdir(parents=True, exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.mkdir() if path.is_dir() else target.touch()
            _mount("--rbind", path, target)
            bound.append(path)
    # The stage may itself lie below a closed folder, which has to be covered last.
    for folder in sorted(covers, key=stage.is_relative_to):
        _mount("--rbind", covers[folder], folder)


def _is_closed(path, user):
    status = path.stat()
    is_open = status.st_uid == user.pw_uid or status.st_mode & stat.S_IXOTH
    return stat.S_ISDIR(status.st_mode) and not is_open


def _mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def _account():
    import pwd  # Windows has none, and can run some tests of the modules that import this one.

    return pwd.getpwnam(USER)


if __name__ == "__main__":
    _enter(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:])
