from producer_sim.compare.printout import print_comparison
from producer_sim.compare.report import page
from producer_sim.compare.result import compare


class Compared(dict):
    """What `--json` prints. It also gives the page and the printout."""

    def __init__(self, *arguments):
        self._comparison = compare(*arguments)
        super().__init__(self._comparison.as_json())

    def page(self, source):
        return page(self._comparison, source)

    def print(self, source):
        print_comparison(self._comparison, source)
