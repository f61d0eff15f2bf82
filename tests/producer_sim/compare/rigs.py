from producer_sim.compare.printout import print_answers, print_policies
from producer_sim.compare.report import page
from producer_sim.compare.result import compare, with_simulation


class Compared(dict):
    """What `--json` prints. It also gives the page and the printout."""

    def __init__(self, dataset, plan, *arguments, **options):
        self._comparison = with_simulation(compare(dataset, *arguments, **options), dataset, plan)
        super().__init__(self._comparison.as_json())

    def page(self, source):
        return page(self._comparison, source)

    def print(self, source):
        print_answers(self._comparison, source)
        print_policies(self._comparison)
