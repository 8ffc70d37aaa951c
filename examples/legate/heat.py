"""Lets heat spread through a plate. Legate divides each array among the nodes."""

import socket
from typing import Any

import numpy

SIDE = 1000
STEPS = 10


def simulate(np: Any) -> Any:
    """`np` is NumPy or cuPyNumeric."""
    plate = np.sin(np.arange(SIDE * SIDE, dtype=float)).reshape(SIDE, SIDE) ** 2
    for _ in range(STEPS):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] = around / 4
    return plate


def main() -> None:
    import cupynumeric  # here, since it starts Legate, which check.py does not want
    from legate.core import get_machine

    # Every rank runs the whole program, and so gets the whole result.
    host = socket.gethostname()
    numpy.save(f"plate-{host}.npy", numpy.asarray(simulate(cupynumeric)))
    first, end = get_machine().get_node_range()
    print(f"{host} is one of Legate's {end - first} nodes")


if __name__ == "__main__":
    main()
