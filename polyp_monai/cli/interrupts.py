"""Making Ctrl-C end a command at once, whatever its libraries are in the middle of."""

import os
import signal
import socket
import threading
import time

INTERRUPTED = 130
_SECONDS_TO_TIDY = 1.2


def end_soon_after_ctrl_c() -> None:
    """From now on, Ctrl-C leaves the process a moment to tidy up, and then ends it.

    Python raises `KeyboardInterrupt` only between calls, and then waits for its threads. Converting a model or a
    frame of many tiles takes longer than a user will wait. Only a command whose work survives a kill may use this.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(_SECONDS_TO_TIDY)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
