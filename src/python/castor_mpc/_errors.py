"""What castor raises. Each class is also the built-in one that Python code would expect."""


class Error(Exception):
    """Any failure of castor's."""


class InvalidError(Error, ValueError):
    """A bad call, file, model or value."""


class WrongTypeError(InvalidError, TypeError):
    """An argument is not of a type that the call takes."""


class NoMemoryError(Error, MemoryError):
    """The host or a device has no room."""


class FileError(Error, OSError):
    """The operating system refused."""


class DeviceError(Error):
    """A device is missing or has failed."""


class NetworkError(Error, ConnectionError):
    """A daemon is unreachable, has gone or broke the protocol."""


class DeniedError(Error, PermissionError):
    """This key may not do that."""


class BusyError(Error):
    """A daemon has no room now. A later try may work."""


class CancelledError(Error):
    """The job was cancelled, or its cluster was closed while it ran."""


class RangeWarning(UserWarning):
    """A value came near the end of its range or was too small, so the answer may be wrong."""
