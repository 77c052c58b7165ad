"""When a file last changed in any way. Programs put its modification time back, but not this."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _FILE_READ_ATTRIBUTES = 0x80  # no access to the content, so a cloud file is not downloaded
    _SHARE_ALL = 0x7
    _OPEN_EXISTING = 3
    _FILE_BASIC_INFO = 0
    _INVALID_HANDLE = wintypes.HANDLE(-1).value

    class _BasicInfo(ctypes.Structure):
        _fields_ = (
            ("creation_time", ctypes.c_int64),
            ("access_time", ctypes.c_int64),
            ("write_time", ctypes.c_int64),
            ("change_time", ctypes.c_int64),
            ("attributes", ctypes.c_uint32),
        )

    _kernel = ctypes.WinDLL("kernel32")  # a copy of our own, so that its types can be set
    _kernel.CreateFileW.restype = wintypes.HANDLE

    def change_time(path: Path, status: os.stat_result) -> int:
        """Here `st_ctime` is the time of creation. It has to do where a disk keeps no other."""
        handle = _kernel.CreateFileW(
            str(path), _FILE_READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, 0, None
        )
        if handle == _INVALID_HANDLE:
            return status.st_ctime_ns
        info = _BasicInfo()
        _kernel.GetFileInformationByHandleEx(
            wintypes.HANDLE(handle), _FILE_BASIC_INFO, ctypes.byref(info), ctypes.sizeof(info)
        )
        _kernel.CloseHandle(wintypes.HANDLE(handle))
        return int(info.change_time) or status.st_ctime_ns

else:

    def change_time(path: Path, status: os.stat_result) -> int:
        return status.st_ctime_ns
