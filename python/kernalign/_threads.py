"""The thread limit, and its link to threadpoolctl."""

import threadpoolctl

from . import _kernalign
from ._parameters import whole_number


def get_num_threads() -> int:
    """The most threads that one call uses.

    It starts as `OMP_NUM_THREADS` where that is set, else as the number of usable cores.

    Examples:
        >>> import kernalign as ka
        >>> ka.get_num_threads() >= 1
        True
    """
    return _kernalign.get_num_threads()


def set_num_threads(n: int) -> None:
    """Set the thread limit for the whole process. Results do not depend on it.

    For a limit within a block, use `threadpoolctl.threadpool_limits`.

    Examples:
        >>> import kernalign as ka
        >>> before = ka.get_num_threads()
        >>> ka.set_num_threads(1)
        >>> ka.get_num_threads()
        1
        >>> ka.set_num_threads(before)
    """
    _kernalign.set_num_threads(whole_number(n, "the number of threads"))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "kernalign"
    internal_api = "kernalign"
    filename_prefixes = ("_kernalign",)
    check_symbols = ("PyInit__kernalign",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # Other code sets the limits of all libraries at once, and BLAS takes 0 and -1 for "all".
        if num_threads < 1:
            _kernalign.reset_num_threads()
        else:
            set_num_threads(num_threads)

    def get_version(self) -> str:
        return _kernalign.__version__


threadpoolctl.register(_Controller)
