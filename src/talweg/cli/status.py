"""The command's exit statuses."""

DONE = 0
#: As argparse has it for a wrong argument.
BAD_INPUT = 2
NOT_CONVERGED = 3
#: A shell reports a program that a signal ended as this plus the signal's number.
SIGNALLED = 128
#: By SIGINT, which is Ctrl-C, by SIGPIPE and by SIGTERM.
INTERRUPTED = SIGNALLED + 2
PIPE_CLOSED = SIGNALLED + 13
TERMINATED = SIGNALLED + 15
