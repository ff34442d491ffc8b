"""Whether another program still has a file open for writing."""

import sys

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = wintypes.HANDLE
    _READ, _SHARE_READ_AND_DELETE, _OPEN_EXISTING, _SHARING_VIOLATION = 0x80000000, 0x1 | 0x4, 3, 32

    def is_being_written(path: str) -> bool:
        """Opening without sharing write access fails while a writer has the file."""
        handle = _kernel.CreateFileW(path, wintypes.DWORD(_READ), _SHARE_READ_AND_DELETE, None, _OPEN_EXISTING, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        _kernel.CloseHandle(wintypes.HANDLE(handle))
        return False

elif sys.platform == "linux":
    import fcntl
    import os
    import signal

    def is_being_written(path: str) -> bool:
        """A read lease is refused while a writer has the file. It can be asked only for one's own, on a local disk."""
        try:
            file = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except OSError:
            return False
        try:
            # A writer that opens the file during the lease raises a signal here. The default one, SIGIO, kills.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            # Closing is not enough: a child process that is being started shares the descriptor for a moment.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return not _is_on_network(os.fstat(file).st_dev)
        except OSError:
            pass
        finally:
            os.close(file)
        return False

    def _is_on_network(device: int) -> bool:
        """NFS and SMB refuse a lease whenever the server has delegated none, writer or no writer."""
        number = f"{os.major(device)}:{os.minor(device)}"
        try:
            with open("/proc/self/mountinfo", errors="replace") as mounts:
                kinds = [line.partition(" - ")[2] for line in mounts if line.split()[2] == number]
        except OSError:
            return False
        return any(kind.startswith(("nfs", "cifs", "smb", "ceph", "9p", "gfs2")) for kind in kinds)

else:

    def is_being_written(path: str) -> bool:
        return False
