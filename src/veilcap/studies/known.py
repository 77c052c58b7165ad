"""The results that a study has so far, with each run's results all from one training.

A run is trained again when its results were copied without its model. The two trainings can end
several points apart, so a table that mixed them would show that luck as an effect of a lens, of
damage or of an attack.
"""

from collections import defaultdict

from veilcap.studies.plan import Plan
from veilcap.studies.results import Result, full_name, read_results, results_beside

Results = dict[str, Result]


class KnownResults:
    """Begins with the study's own file, and what it can take from the studies beside it."""

    def __init__(self, plan: Plan) -> None:
        self.current: Results = {}  # what the tables show
        self.superseded: Results = {}  # of other trainings, by full name; kept, but never shown
        own: Results = {}
        stored = read_results(plan.file) if plan.file.exists() else {}
        for name, result in stored.items():
            if "@" in name:
                self.superseded[name] = result
            else:
                own[name] = result

        wanted = {trial.result for trial in plan.trials()}
        shared = [(name, result) for name, result in results_beside(plan.file) if name in wanted]
        runs: dict[str, dict[str, Results]] = defaultdict(lambda: defaultdict(dict))
        for name, result in [*shared, *own.items()]:
            runs[result.run][result.training][name] = result

        def preference(results: Results) -> tuple[int, int]:
            """The training that the study shows already, or else the one with the most rows."""
            return sum(own.get(name) is result for name, result in results.items()), len(results)

        for trainings in runs.values():
            self.current |= max(trainings.values(), key=preference)
        for name, result in own.items():
            if self.current.get(name) is not result:
                self.superseded[full_name(name, result)] = result

    def add(self, name: str, result: Result) -> list[str]:
        """Returns the results that it supersedes: those of its run from any other training."""
        outdated = [
            other_name
            for other_name, other in self.current.items()
            if other.run == result.run and other.training != result.training
        ]
        for other_name in outdated:
            other = self.current.pop(other_name)
            self.superseded[full_name(other_name, other)] = other
        self.current[name] = result
        return outdated
