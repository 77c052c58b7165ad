"""Keeping a process's memory, with its keys and opened photos, off the disk when it crashes."""

import ctypes
import sys

_PR_SET_DUMPABLE = 4  # from <linux/prctl.h>


def forbid_core_dumps() -> None:
    """Each new program must call this itself, since Linux resets the second setting at `exec`."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # Linux ignores the limit where `core_pattern` pipes dumps to a program, such as Apport.
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
