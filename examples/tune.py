"""Searches for the lowest point of a parabola with Ray Tune, one trial on each CPU."""

import os
import socket

from ray import tune


def trial(config: "dict[str, int]") -> None:
    tune.report({"loss": (config["x"] - 2) ** 2, "host": socket.gethostname()})


tuner = tune.Tuner(
    trial,
    param_space={"x": tune.grid_search([0, 1, 2, 3])},
    tune_config=tune.TuneConfig(metric="loss", mode="min"),
    # Every node must see this folder.
    run_config=tune.RunConfig(storage_path=os.path.abspath("results"), verbose=0),
)
results = tuner.fit()
print(len(results), "trials on", *sorted({result.metrics["host"] for result in results}))
print("best x:", results.get_best_result().config["x"])
