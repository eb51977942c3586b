"""A run from its plan to its summary, the same for every command and wherever its workers are."""

import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.attempt import Work
from uw_restore_tools.batches.claims import claim
from uw_restore_tools.batches.job import Job, Listener, Running, Status, Task
from uw_restore_tools.batches.origin import Settings
from uw_restore_tools.batches.progress import Tally
from uw_restore_tools.batches.report import Report
from uw_restore_tools.batches.reruns import Outputs
from uw_restore_tools.batches.workers.briefing import Briefing
from uw_restore_tools.batches.workers.cluster import ClusterWorkers, connect
from uw_restore_tools.batches.workers.local import LocalWorkers
from uw_restore_tools.console import say
from uw_restore_tools.files.kinds import is_photo


def run_batch(
    task: Task,
    outputs: Outputs,
    settings_of: Callable[[Job], Settings],
    restorer: Restorer,
    mask: Path | None,
    running: Running,
) -> int:
    """Do what is left to do, and return the exit status. Each worker makes a restorer like this one."""
    with ExitStack() as stack:
        # SIGTERM, a scheduler's way of stopping a job, acts as Ctrl-C.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        claimed = stack.enter_context(claim([job.target for job in outputs.jobs]))
        jobs = outputs.settled(settings_of)
        report = (
            stack.enter_context(closing(Report(running.report, jobs, outputs.overwrite))) if running.report else None
        )
        briefing = Briefing.of(Work(task, report.thumbnail_side if report else 0), restorer, mask, claimed)
        # Long recordings first, so that no worker is left with one at the end.
        to_do = sorted(
            (job for job in jobs if report or not job.is_done),
            key=lambda job: (job.is_done, 0 if is_photo(job.source) else -job.size),
        )
        workers: LocalWorkers | ClusterWorkers
        if running.cluster is None:
            workers = LocalWorkers(to_do, briefing, restorer, running.jobs)
        else:
            workers = ClusterWorkers(stack.enter_context(closing(connect(running.cluster))), briefing, running.jobs)
        tally = Tally(jobs)
        if report:
            stack.callback(lambda: report.write(tally.summary()))
        with tally.showing():
            _do_all(workers, to_do, tally, report.add if report else lambda job, outcome: None)
        return tally.exit_status


def _do_all(workers: LocalWorkers | ClusterWorkers, jobs: Sequence[Job], tally: Tally, keep: Listener) -> None:
    """A job that loses its worker is tried once more at the end, with the memory to itself."""
    for is_retry in (False, True):
        if not jobs:
            return
        lost = []
        with closing(workers.run(jobs, tally.hear, alone=is_retry)) as outcomes:
            for job, outcome in outcomes:
                if outcome.status is Status.DISK_FULL:  # Every other would fail too.
                    raise RestoreError(outcome.problem)
                if outcome.status is Status.LOST and job.is_done:
                    outcome = replace(outcome, status=Status.SKIPPED, problem="")
                elif outcome.status is Status.LOST and not is_retry:
                    say(f"{job.source}: its worker died or ran out of memory; it will be tried again.", stderr=True)
                    lost.append(job)
                    continue
                elif outcome.status is Status.LOST:
                    outcome = replace(outcome, status=Status.FAILED)
                tally.hear(job, outcome)
                keep(job, outcome)
        jobs = lost
