"""What `status --json` costs when it has to work out many results."""

import resource
from statistics import median

from benchmarks.installations import install
from benchmarks.lab import Lab, report
from tests.support.rigs import run_command

CAMPAIGNS = 500


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def status_as_json(lab: Lab) -> None:
    with lab.app() as app:
        install(app, CAMPAIGNS)
        taken = []
        for _ in range(lab.repeats):
            before = _children_cpu_seconds()
            run_command("adbandit", "status", "--json", env=app.env)
            taken.append(_children_cpu_seconds() - before)
    report(f"status --json, {CAMPAIGNS} month-old campaigns", f"{median(taken):.1f} CPU-seconds")
