"""Commands that stay, such as `sray forward`."""

import itertools
import re

from lab import until

numbers = itertools.count()


class Background:
    """A command on the login host that goes on until it is ended."""

    def __init__(self, lab, command, until_text="and open", user="alice"):
        self.lab, self.name = lab, f"background-{next(numbers)}"
        inner = f"echo $$ >{self.name}.pid; exec setsid env --default-signal {command}"
        lab.write(f"{self.name}.sh", inner)
        outer = f"(bash {self.name}.sh; echo status $?) &>{self.name}.log </dev/null &"
        lab.run(outer, user)
        self.wait_for(until_text)

    @property
    def output(self):
        return (self.lab.home / f"{self.name}.log").read_text()

    @property
    def socket(self):
        return re.search(r"ssh -N -L \d+:(\S+) alice@login$", self.output, re.M)[1]

    def wait_for(self, text):
        until(lambda: text in self.output or "\nstatus " in f"\n{self.output}", text)
        assert text in self.output, self.output

    def signal(self, name):
        """To its whole process group, as a terminal would."""
        self.lab.run(f"kill -{name} -- -$(cat {self.name}.pid)")
