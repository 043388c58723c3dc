"""Every call that differs between platforms, named for what it guarantees.

Other packages take the names below from here, and use `os` directly for whatever works alike
everywhere. Descriptors are binary, and no child process inherits them.

native
    The calls that each platform implements for itself. `posix` has them for Linux and macOS, and
    says what each promises; `windows` follows it. The other modules here are written once.
path
    A `str` as the platform spells it, or else `bytes` from `encode_path`, to which names from a zip
    can be added with `/`. A *portable* path is spelt as Yarn does: an absolute one starts with `/`.
status
    An `os.stat_result`, with the meaning that it has on Linux.
runtime folder
    One user's private folder for sockets and logs. Nothing in it has to survive.
"""

from zipoverlay.system.atomic import *
from zipoverlay.system.locales import *
from zipoverlay.system.native import *
from zipoverlay.system.portable import *
from zipoverlay.system.process_info import *
from zipoverlay.system.trees import *

__all__ = [
    "BAD_NAME",
    "CAN_SYNC_DISK",
    "HAS_BYTE_NAMES",
    "HAS_MODES",
    "HAS_SYMLINKS",
    "RUNS_BATCH_FILES",
    "Connection",
    "Listener",
    "Lock",
    "OpenFolder",
    "Standby",
    "allocate",
    "append",
    "around_fork",
    "atomic_create",
    "atomic_replace",
    "become_server",
    "blocks",
    "boot_id",
    "cache_folder",
    "can_hold",
    "clear_umask",
    "clone_file",
    "connect",
    "create_file",
    "create_folder",
    "create_folder_link",
    "create_hard_link",
    "create_link",
    "create_node",
    "current_user",
    "disk_status",
    "encode_path",
    "endpoint",
    "exit_like",
    "file_status",
    "file_version",
    "find_program",
    "fold_name",
    "from_portable",
    "hold_standard_descriptors",
    "identity",
    "is_in_group",
    "is_link",
    "is_terminal",
    "is_worked_in",
    "kept_mode",
    "kill_process",
    "link_destination",
    "link_target",
    "list_folder",
    "lock",
    "may_access",
    "mount_namespace",
    "move",
    "open_file",
    "open_for_reading",
    "place_link",
    "portable_mode",
    "prepare_output",
    "process_state",
    "python_environment",
    "quote",
    "read_at",
    "remove_endpoint",
    "remove_file",
    "remove_folder",
    "remove_tree",
    "remove_unfinished_rewrite",
    "rewrite",
    "run_foreground",
    "runtime_folder",
    "runtime_path",
    "set_mode",
    "set_mtime",
    "set_owner",
    "set_path_owner",
    "set_path_times",
    "set_permissions",
    "set_times",
    "signature",
    "signatures",
    "special_device",
    "start_detached",
    "start_listener",
    "start_write_back",
    "stat_result",
    "status",
    "sync_disk",
    "sync_files",
    "sync_folder",
    "target_status",
    "to_portable",
    "until_settled",
    "user_umask",
    "utc_and_utf8",
    "wait_until",
    "walk",
    "with_slashes",
    "write_all",
    "write_at",
]
