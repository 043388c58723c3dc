"""Gives `flock` the rule of Linux's NFS client, on every disk. Put this folder on PYTHONPATH.

There a lock on a file is a byte-range lock, so an exclusive one needs a descriptor that can write,
and a shared one a descriptor that can read (flock(2), "NFS details"). Folders are locked locally.
"""

import errno
import fcntl
import os
import stat

_REFUSED = {(fcntl.LOCK_EX, os.O_RDONLY), (fcntl.LOCK_SH, os.O_WRONLY)}
_local_flock = fcntl.flock


def _flock(fd, operation):
    access = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE
    if (operation & ~fcntl.LOCK_NB, access) in _REFUSED and stat.S_ISREG(os.fstat(fd).st_mode):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    _local_flock(fd, operation)


fcntl.flock = _flock
