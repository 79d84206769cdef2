"""Runs that end as by `kill -9`, at each of their steps in turn."""

import itertools
import multiprocessing
import os

KILLED = 9


def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cytosift.runs.predict"])
    return context


def kills(run, model, inputs, out, **options):
    """Yield after each kill: the first comes before any file has moved into `out`, and so on."""
    for number in itertools.count():
        call = (number, run, model, inputs, out)
        process = processes().Process(target=_die_at_move, args=call, kwargs=options)
        process.start()
        process.join()
        if process.exitcode != KILLED:
            assert process.exitcode == 0 and number > 10
            return
        yield


def _die_at_move(number, run, model, inputs, out, **options):
    moves, replace = itertools.count(), os.replace

    def counted(source, target):
        if f"{out}/.cytosift/staging" not in str(target) and next(moves) == number:
            os._exit(KILLED)
        replace(source, target)

    os.replace = counted
    run(model, inputs, out, **options)
