"""Every call that differs between platforms, named for what it guarantees.

`posix` implements these names for Linux and macOS, and says what each promises; `windows` follows
it. Other packages import them from here, and may use `os` directly for whatever works alike
everywhere. Descriptors are binary, and no child process inherits them.

A path on disk is a `str` as the platform spells it, or else `bytes` from `encode_path`, to which
names from a zip can be added with `/`.
"""

import sys

from zipoverlay.system.locales import utc_and_utf8
from zipoverlay.system.portable import (
    file_version,
    identity,
    python_environment,
    signature,
    until_settled,
    wait_until,
    write_all,
)
from zipoverlay.system.rewrite import remove_unfinished_rewrite, rewrite
from zipoverlay.system.walk import walk

if sys.platform == "win32":
    from zipoverlay.system.windows.atomic import atomic_create, atomic_replace
    from zipoverlay.system.windows.channels import (
        Connection,
        Listener,
        connect,
        endpoint,
        remove_endpoint,
    )
    from zipoverlay.system.windows.console import is_terminal, prepare_output, quote
    from zipoverlay.system.windows.copying import (
        BAD_NAME,
        boot_id,
        create_file,
        create_hard_link,
        kept_mode,
        portable_mode,
        set_mtime,
        signatures,
    )
    from zipoverlay.system.windows.entries import (
        create_folder,
        create_node,
        list_folder,
        may_access,
        move,
        remove_file,
        remove_folder,
        remove_tree,
        set_path_owner,
        set_path_times,
        set_permissions,
    )
    from zipoverlay.system.windows.files import (
        CAN_SYNC_DISK,
        allocate,
        append,
        open_file,
        open_for_reading,
        read_at,
        set_mode,
        set_owner,
        set_times,
        sync_disk,
        sync_files,
        sync_folder,
        write_at,
    )
    from zipoverlay.system.windows.folders import OpenFolder
    from zipoverlay.system.windows.foreground import (
        RUNS_BATCH_FILES,
        exit_like,
        find_program,
        run_foreground,
        start_listener,
    )
    from zipoverlay.system.windows.links import (
        HAS_SYMLINKS,
        MOVES_OPEN_FOLDERS,
        create_folder_link,
        create_link,
        link_destination,
        link_target,
        move_behind_link,
        place_link,
        remove_link,
    )
    from zipoverlay.system.windows.locks import Lock, lock
    from zipoverlay.system.windows.paths import (
        HAS_BYTE_NAMES,
        can_hold,
        encode_path,
        from_portable,
        to_portable,
        with_slashes,
    )
    from zipoverlay.system.windows.processes import (
        Standby,
        become_server,
        clear_umask,
        hold_standard_descriptors,
        is_worked_in,
        kill_process,
        mount_namespace,
        process_state,
        start_detached,
        user_umask,
    )
    from zipoverlay.system.windows.runtime import (
        around_fork,
        current_user,
        is_in_group,
        runtime_folder,
        runtime_path,
    )
    from zipoverlay.system.windows.status import (
        HAS_MODES,
        blocks,
        disk_status,
        file_status,
        is_link,
        special_device,
        stat_result,
        status,
        target_status,
    )
else:
    from zipoverlay.system.posix.atomic import atomic_create, atomic_replace
    from zipoverlay.system.posix.channels import (
        Connection,
        Listener,
        connect,
        endpoint,
        remove_endpoint,
    )
    from zipoverlay.system.posix.console import is_terminal, prepare_output, quote
    from zipoverlay.system.posix.copying import (
        BAD_NAME,
        boot_id,
        create_file,
        create_folder,
        create_folder_link,
        create_hard_link,
        create_link,
        kept_mode,
        link_target,
        list_folder,
        may_access,
        move,
        portable_mode,
        remove_file,
        remove_folder,
        set_mtime,
        set_permissions,
        signatures,
        status,
    )
    from zipoverlay.system.posix.files import (
        CAN_SYNC_DISK,
        allocate,
        append,
        open_file,
        open_for_reading,
        read_at,
        set_mode,
        set_owner,
        set_times,
        sync_disk,
        sync_files,
        sync_folder,
        write_at,
    )
    from zipoverlay.system.posix.folders import OpenFolder
    from zipoverlay.system.posix.foreground import (
        RUNS_BATCH_FILES,
        exit_like,
        find_program,
        run_foreground,
        start_listener,
    )
    from zipoverlay.system.posix.links import (
        HAS_SYMLINKS,
        MOVES_OPEN_FOLDERS,
        is_link,
        link_destination,
        move_behind_link,
        place_link,
        remove_link,
    )
    from zipoverlay.system.posix.locks import Lock, lock
    from zipoverlay.system.posix.paths import (
        HAS_BYTE_NAMES,
        can_hold,
        create_node,
        encode_path,
        from_portable,
        remove_tree,
        set_path_owner,
        set_path_times,
        to_portable,
        with_slashes,
    )
    from zipoverlay.system.posix.processes import (
        Standby,
        become_server,
        clear_umask,
        hold_standard_descriptors,
        is_worked_in,
        kill_process,
        mount_namespace,
        process_state,
        start_detached,
        user_umask,
    )
    from zipoverlay.system.posix.runtime import runtime_folder, runtime_path
    from zipoverlay.system.posix.status import (
        HAS_MODES,
        blocks,
        disk_status,
        file_status,
        special_device,
        stat_result,
        target_status,
    )
    from zipoverlay.system.posix.users import around_fork, current_user, is_in_group

__all__ = [
    "BAD_NAME",
    "CAN_SYNC_DISK",
    "HAS_BYTE_NAMES",
    "HAS_MODES",
    "HAS_SYMLINKS",
    "MOVES_OPEN_FOLDERS",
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
    "can_hold",
    "clear_umask",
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
    "move_behind_link",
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
    "remove_link",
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
