"""Figures are rendered by several processes."""

import os
import signal

from robustness.report.rendering import finished


class Doomed:
    """Kills any process but the one that made it."""

    def __init__(self, fatal):
        self.fatal, self.home = fatal, os.getpid()

    def finish(self, name, task):
        if self.fatal and os.getpid() != self.home:
            os.kill(os.getpid(), signal.SIGKILL)
        return name, task, bytes(500_000)


def test_a_process_that_is_killed_loses_no_figure(monkeypatch):
    monkeypatch.setattr("robustness.report.rendering._MOST_PROCESSES", 2)
    for fatal in (None, 2):
        plates = finished([(str(at), Doomed(at == fatal)) for at in range(6)], "t")
        assert [plate[:2] for plate in plates] == [(str(at), "t") for at in range(6)]
