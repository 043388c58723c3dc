"""Every call that differs between platforms, named for what it guarantees.

`posix` implements these names for Linux and macOS. Other packages import them from here, and may
use `os` directly for whatever works alike everywhere. Descriptors are binary, and no child process
inherits them.
"""

from zipoverlay.system.posix.atomic import atomic_create, atomic_replace
from zipoverlay.system.posix.channels import (
    Connection,
    Listener,
    connect,
    endpoint,
    remove_endpoint,
)
from zipoverlay.system.posix.copying import (
    BAD_NAME,
    boot_id,
    create_file,
    create_folder,
    create_hard_link,
    create_link,
    link_target,
    list_folder,
    may_access,
    move,
    portable_mode,
    remove_file,
    remove_folder,
    set_mtime,
    set_permissions,
    signature,
    signatures,
    status,
    until_settled,
)
from zipoverlay.system.posix.files import (
    allocate,
    append,
    identity,
    open_for_reading,
    read_at,
    set_mode,
    set_owner,
    set_times,
    sync_files,
    sync_folder,
    write_all,
    write_at,
)
from zipoverlay.system.posix.folders import OpenFolder
from zipoverlay.system.posix.foreground import exit_like, run_foreground, start_listener
from zipoverlay.system.posix.links import (
    MOVES_OPEN_FOLDERS,
    is_link,
    link_destination,
    move_behind_link,
    place_link,
    remove_link,
)
from zipoverlay.system.posix.locks import Lock, is_locked, lock
from zipoverlay.system.posix.pings import PingClient, PingServer, ping_clients
from zipoverlay.system.posix.processes import (
    Standby,
    become_server,
    clear_umask,
    hold_standard_descriptors,
    kill_process,
    mount_namespace,
    process_state,
    start_detached,
    user_umask,
)
from zipoverlay.system.posix.rewrite import file_version, remove_unfinished_rewrite, rewrite
from zipoverlay.system.posix.runtime import runtime_folder, runtime_path
from zipoverlay.system.posix.status import stat_result
from zipoverlay.system.posix.users import around_fork, current_user, is_in_group
from zipoverlay.system.posix.watermarks import Watermark

__all__ = [
    "BAD_NAME",
    "MOVES_OPEN_FOLDERS",
    "Connection",
    "Listener",
    "Lock",
    "OpenFolder",
    "PingClient",
    "PingServer",
    "Standby",
    "Watermark",
    "allocate",
    "append",
    "around_fork",
    "atomic_create",
    "atomic_replace",
    "become_server",
    "boot_id",
    "clear_umask",
    "connect",
    "create_file",
    "create_folder",
    "create_hard_link",
    "create_link",
    "current_user",
    "endpoint",
    "exit_like",
    "file_version",
    "hold_standard_descriptors",
    "identity",
    "is_in_group",
    "is_link",
    "is_locked",
    "kill_process",
    "link_destination",
    "link_target",
    "list_folder",
    "lock",
    "may_access",
    "mount_namespace",
    "move",
    "move_behind_link",
    "open_for_reading",
    "ping_clients",
    "place_link",
    "portable_mode",
    "process_state",
    "read_at",
    "remove_endpoint",
    "remove_file",
    "remove_folder",
    "remove_link",
    "remove_unfinished_rewrite",
    "rewrite",
    "run_foreground",
    "runtime_folder",
    "runtime_path",
    "set_mode",
    "set_mtime",
    "set_owner",
    "set_permissions",
    "set_times",
    "signature",
    "signatures",
    "start_detached",
    "start_listener",
    "stat_result",
    "status",
    "sync_files",
    "sync_folder",
    "until_settled",
    "user_umask",
    "write_all",
    "write_at",
]
