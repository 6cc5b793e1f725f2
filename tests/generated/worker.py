"""A child process that serves many calls, and is replaced when a native runtime aborts or hangs in it."""

import multiprocessing
import os
import signal

TIMEOUT_SECONDS = 60


class AbortError(RuntimeError):
    pass


class Worker:
    def __init__(self):
        self.connection = self.process_id = None

    def call(self, function, *arguments):
        """Raises `RuntimeError` if the function fails in any way."""
        if self.connection is None:
            self.start()
        try:
            self.connection.send((function, arguments))
            if not self.connection.poll(TIMEOUT_SECONDS):
                raise EOFError
            succeeded, result = self.connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise AbortError("the process aborted or timed out") from None
        if not succeeded:
            raise RuntimeError(result)
        return result

    def start(self):
        self.connection, child_connection = multiprocessing.Pipe()
        self.process_id = os.fork()
        if self.process_id == 0:
            self.connection.close()
            serve_calls(child_connection)
        child_connection.close()

    def stop(self):
        if self.connection is not None:
            os.kill(self.process_id, signal.SIGKILL)
            os.waitpid(self.process_id, 0)
            self.connection = None


def serve_calls(connection):
    try:
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, 1)
        os.dup2(null_descriptor, 2)
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((True, function(*arguments)))
            except Exception as error:
                connection.send((False, repr(error)))
    finally:
        os._exit(0)
