"""How long a job of two nodes takes to notice each fault, and to end."""

import time

from figures import show
from lab import AGENT, GCS, RAYLET, SUPERVISOR, until

FILL = "mount -o remount,size=64M /tmp; cat /dev/zero >/tmp/filler"
FAULTS = {
    "the head's raylet is killed": lambda lab: lab.kill("n1", RAYLET),
    "the GCS is killed": lambda lab: lab.kill("n1", GCS),
    "an agent is killed": lambda lab: lab.kill("n2", AGENT),
    "the inner srun is killed": lambda lab: lab.kill("n1", "/srun ", oldest=True),
    "a link is cut": lambda lab: lab.on("login", "ip link set v2 down"),
    "the temp folder fills up": lambda lab: lab.on("n2", FILL),
}


def suffer(lab, fault):
    """Returns the seconds until a node was named, and until the script had been ended."""
    job = lab.hold("--ray-cluster -N2")
    fault(lab)
    began = time.monotonic()
    until(lambda: "\nsray: n" in job.output, "a node to be named")
    named = time.monotonic() - began
    until(lambda: not lab.pids("n1", SUPERVISOR), "the supervisor to end")
    ended = time.monotonic() - began

    lab.on("login", "ip link set v2 up", check=True)
    lab.on("n2", "rm -f /tmp/filler", check=True)
    assert job.wait() == 125, job.output
    return named, ended


def delays(lab, repeats):
    for title, fault in FAULTS.items():
        print(f"When {title}")
        named, ended = zip(*(suffer(lab, fault) for _ in range(repeats)))
        show("the node is named after", named, "s")
        show("the job has failed after", ended, "s")
