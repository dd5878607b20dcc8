"""The command line. Each part is imported only when it runs, so that start-up stays short."""

import sys


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["run"]:
        from envsolve.setup import running

        running.again(words[1:])
    import gc

    # Most objects are modules and tables that live to the end: searching them for cycles would
    # take a fifth of the time of `resolve`.
    gc.set_threshold(1_000_000)
    from envsolve.cli import commands

    commands.run(words)
