"""Three engines with no servers around them. Apart from `rig`, so that they need not load torch."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from veilcap.private.engine import Engine
from veilcap.private.processes import FORKED, helper


def _obey(pipe, rank, folder):
    engine = Engine(rank, [Path(folder, str(x)) for x in range(3)], {})
    while True:
        function, shares = pipe.recv()
        pipe.send(function(engine, *shares))


@contextmanager
def three_engines():
    """Gives `run(function, *secrets)`, where a secret and the result are lists of three shares."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        pipes = [stack.enter_context(helper(FORKED, _obey, rank, folder)) for rank in range(3)]

        def run(function, *secrets):
            for pipe, *shares in zip(pipes, *secrets, strict=True):
                pipe.send((function, shares))
            assert all(pipe.poll(120) for pipe in pipes)
            return [pipe.recv() for pipe in pipes]

        yield run
