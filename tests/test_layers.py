"""The rules of the package's shape, checked on its source. `architecture.md` explains them.

Imports count wherever they stand: at the top, in a function, or under `TYPE_CHECKING`.
"""

import ast
import graphlib
import re
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]

#: Top first. Those in one group may not import each other either.
LAYERS = [
    {"cli"},
    {"commands"},
    {"project"},
    {"server"},
    {"library"},
    {"export"},
    {"migrations"},
    {"copy.projects"},  # It finds a project's copies. The back end itself knows no project.
    {"fuse", "copy"},
    {"view"},
    {"history"},
    {"patching"},
    {"packages"},
    {"layouts"},
    {"node"},
    {"remote"},
    {"git"},
    {"yarn"},
    {"vfs"},
    {"overlay"},
    {"archive"},
    {"system"},
    {"errors"},
]
DEPTH = {name: depth for depth, group in enumerate(LAYERS) for name in group}
CORE = {"vfs", "overlay", "archive"}

PLATFORM_MODULES = {
    *("fcntl", "grp", "pwd", "resource", "select", "termios", "tty"),
    *("_winapi", "msvcrt", "winreg"),
}
PLATFORM_NAMES = re.compile(
    r"""os\.(fork\w*|exec\w+|posix_\w+|sched_\w+|[gs]ete?[ug]id|getgroups|setsid|[gs]etpg\w+|killpg
        |pread\w*|pwrite\w*|readv|writev|fdatasync|lockf|[fl]?chown|[fl]chmod|fchdir|mkfifo|mknod
        |f?statvfs|uname|sysconf|pidfd_open|fwalk|O_(DIRECTORY|NOFOLLOW|NONBLOCK|CLOEXEC|PATH))
    |socket\.(AF_UNIX|SO_PEERCRED|socketpair|send_fds|recv_fds)
    |signal\.(SIG(HUP|KILL|QUIT|PIPE|CHLD|STOP|CONT|ALRM|USR\d)|alarm|pthread_\w+|sigwait\w*)
    |time\.tzset""",
    re.VERBOSE,
)
PLATFORM_KEYWORDS = {"dir_fd", "src_dir_fd", "dst_dir_fd", "pass_fds", "preexec_fn"}


def layer_of(name):
    """What the top package itself offers is the library's."""
    parts = name.split(".")[1:]
    return next((n for n in (".".join(parts[:2]), ".".join(parts[:1])) if n in DEPTH), "library")


class Module:
    def __init__(self, path):
        self.path = path.relative_to(CHECKOUT)
        self.package = ".".join(self.path.parent.parts)
        self.name = ".".join(self.path.with_suffix("").parts).removesuffix(".__init__")
        self.layer = "cli" if self.name == "zipoverlay.__main__" else layer_of(self.name)

    @cached_property
    def nodes(self):
        return list(ast.walk(ast.parse((CHECKOUT / self.path).read_bytes())))

    @property
    def calls(self):
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def imports(self):
        """Each imported thing's dotted name, with the name that it gets here, and its line."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [(each.name, each.asname, node.lineno) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), self.package)
                for each in node.names:
                    found.append((f"{base}.{each.name}", each.asname or each.name, node.lineno))
        return found

    @cached_property
    def uses(self):
        """The dotted names of what it imports, and of the attributes that it takes from those."""
        known = {local or name: name for name, local, _ in self.imports}
        return [(name, line) for name, _, line in self.imports] + [
            (f"{known[node.value.id]}.{node.attr}", node.lineno)
            for node in self.nodes
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in known
        ]

    def layers_used(self):
        for name, _, line in self.imports:
            if name.partition(".")[0] == "zipoverlay" and "__version__" not in name:
                yield layer_of(name), self.at(line, name)

    def at(self, line, what):
        return f"{self.path}:{line}: {what}"


MODULES = {each.name: each for each in map(Module, sorted(CHECKOUT.glob("zipoverlay/**/*.py")))}


def within(*layers):
    return [module for module in MODULES.values() if module.layer in layers]


def outside(*layers):
    return [module for module in MODULES.values() if module.layer not in layers]


def imports_of(modules, layers):
    return [at for each in modules for layer, at in each.layers_used() if layer in layers]


def require_none(violations):
    listed = "\n".join(violations)
    assert not listed, listed


def test_each_package_has_its_place_and_its_tests():
    assert {module.layer for module in MODULES.values()} == DEPTH.keys()
    for package in CHECKOUT.glob("zipoverlay/*/__init__.py"):
        assert package.parent.name in DEPTH
        assert (CHECKOUT / "tests" / package.parent.name).is_dir()


@pytest.mark.parametrize("layer", sorted(DEPTH))
def test_imports_point_down(layer):
    not_below = {name for name in DEPTH if DEPTH[name] <= DEPTH[layer]} - {layer}
    require_none(imports_of(within(layer), not_below))


def test_no_import_makes_a_cycle():
    def home(name):
        while name and name not in MODULES:
            name = name.rpartition(".")[0]
        return name

    needs = {
        module.name: {home(name) for name, _, _ in module.imports if "__version__" not in name}
        - {"", module.name}
        for module in MODULES.values()
    }
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(MODULES)


@pytest.mark.parametrize(("backend", "also"), [("fuse", ()), ("copy", ("vfs", "archive"))])
def test_a_back_end_knows_only_the_view(backend, also):
    """The copy also opens each package by itself."""
    known = {backend, "view", "system", "errors", *also}
    require_none(imports_of(within(backend), DEPTH.keys() - known))


def test_the_cli_calls_only_the_commands():
    """Of the layers below those, it may name their classes and constants, and git's filter."""
    imports = imports_of(within("cli"), DEPTH.keys() - {"cli", "commands", "system", "errors"})
    names = {each: each.rpartition(".")[2] for each in imports}
    require_none(each for each, name in names.items() if name.islower() and name != "filtered")


def uses_beyond(layer, listed):
    prefix = f"zipoverlay.{layer}."
    return [
        module.at(line, name)
        for module in outside(layer)
        for name, line in module.uses
        if name.startswith(prefix) and name.removeprefix(prefix) not in listed
    ]


def test_vfs_is_used_by_its_listed_names():
    require_none(uses_beyond("vfs", {local for _, local, _ in MODULES["zipoverlay.vfs"].imports}))


@pytest.mark.parametrize("platform", ["posix", "windows"])
def test_system_is_used_by_names_that_every_platform_has(platform):
    packages = "zipoverlay.system", f"zipoverlay.system.{platform}"
    modules = [module for module in MODULES.values() if module.package in packages]
    statements = [node for module in modules for node in module.nodes[0].body]
    targets = [t for s in statements for t in getattr(s, "targets", [getattr(s, "target", s)])]
    defined = {getattr(each, "id", None) or getattr(each, "name", "_") for each in targets}
    require_none(uses_beyond("system", {name for name in defined if name[0] != "_"}))


def test_the_overlay_is_reached_through_vfs():
    require_none(imports_of(outside(*CORE), {"overlay"}))


def test_nobody_else_takes_the_core_s_locks_or_touches_its_records():
    private = {"lock", "lock_layers", "begin", "index", "inodes", "layers", "journal", "store"}
    records = {"upper", "lower"}
    found = []
    for module in outside(*CORE):
        allowed = {"inodes"} if module.layer == "view" else set()  # For its holds.
        called = {call.func for call in module.calls}  # Such as a string's `lower()`.
        for node in module.nodes:
            if isinstance(node, ast.Attribute) and (
                (node.attr in records and node not in called)
                or (node.attr in private - allowed and ast.unparse(node.value).endswith("tree"))
            ):
                found.append(module.at(node.lineno, ast.unparse(node)))
    require_none(found)


def test_only_the_core_and_the_request_loop_wait_for_pending_work():
    catching = {
        module.name
        for module in outside("vfs")
        for node in module.nodes
        if isinstance(node, ast.ExceptHandler) and node.type and "Pending" in ast.unparse(node.type)
    }
    assert catching == {"zipoverlay.fuse.session"}


def test_only_the_cli_parses_arguments_and_prints():
    found = []
    for module in outside("cli", "errors"):
        called = [(getattr(call.func, "id", ""), call.lineno) for call in module.calls]
        for name, line in (*module.uses, *called):
            if name.partition(".")[0] in ("click", "argparse", "print", "input") or (
                module.layer == "commands" and re.fullmatch(r"sys\.(std\w+|exit)", name)
            ):
                found.append(module.at(line, name))
    require_none(found)


def test_calls_that_differ_between_platforms_are_in_system():
    found = []
    for module in outside("system", "fuse"):
        for name, line in module.uses:
            if name.partition(".")[0] in PLATFORM_MODULES or PLATFORM_NAMES.fullmatch(name):
                found.append(module.at(line, name))
        for node in module.nodes:
            if isinstance(node, ast.keyword) and node.arg in PLATFORM_KEYWORDS:
                found.append(module.at(node.lineno, node.arg))
    require_none(found)
