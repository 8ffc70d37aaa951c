"""Other people's libraries, which start Ray or read Slurm's variables themselves, run unchanged."""

import re

import pytest
from lab import CACHE, ROOT, result_in

pytestmark = pytest.mark.slow

OTHERS = f". {CACHE}/venv-others/bin/activate"
CLUSTER = "-N2 --ntasks-per-node=1 -c2 --mem=3G --ray-cluster"
ON_THE_OTHER_NODE = f"{CLUSTER} --ray-head-cpus=0"
SLOWLY = 900


def run(lab, program, options=ON_THE_OTHER_NODE, activate=OTHERS):
    lab.write("program.py", program)
    output = lab.sbatch(options, f"{activate}; python program.py").succeed(SLOWLY)
    assert "sray: warning" not in output
    return output


def test_modin(lab):
    output = run(
        lab,
        """
        import json, os
        import modin.pandas as pandas
        frame = pandas.DataFrame({"x": range(1000)})
        hosts = frame["x"].map(lambda _: os.uname().nodename).unique()
        print("RESULT", json.dumps([int(frame["x"].sum()), list(hosts)]))
        """,
    )
    assert result_in(output) == [499500, ["n2"]]
    assert "it ignored num_cpus" in output


def test_daft(lab):
    output = run(
        lab,
        """
        import json, os
        os.environ.update(DO_NOT_TRACK="true", MARK="set in Python")
        import daft
        daft.set_runner_ray()

        @daft.func
        def where(x: int) -> str:
            return os.environ["SLURMD_NODENAME"] + " " + os.environ["MARK"]

        frame = daft.from_pydict({"x": [1, 2]}).select(where(daft.col("x")).alias("seen"))
        print("\\nRESULT", json.dumps(frame.to_pydict()["seen"]))
        """,
    )
    assert result_in(output) == ["n2 set in Python"] * 2


def test_jax_in_tasks(lab):
    output = run(
        lab,
        """
        import json, os, ray

        @ray.remote(num_cpus=2)
        def rank(number, address):
            import jax
            jax.distributed.initialize(address, num_processes=2, process_id=number)
            return jax.process_count()

        address = f"{os.environ['SRAY_HEAD_ADDR']}:{os.environ['SRAY_FREE_PORT']}"
        ranks = [rank.options(label_selector={"sray/node": f"n{n + 1}"}).remote(n, address)
                 for n in range(2)]
        print("RESULT", json.dumps(ray.get(ranks)))
        """,
        CLUSTER,
    )
    assert result_in(output) == [2, 2]


def test_lightning_in_a_task(lab):
    output = run(
        lab,
        """
        import json, ray

        @ray.remote
        def fit():
            import lightning
            from lightning.pytorch.demos.boring_classes import BoringModel
            trainer = lightning.Trainer(max_steps=2, strategy="ddp", logger=False,
                                        enable_checkpointing=False, enable_progress_bar=False)
            trainer.fit(BoringModel())
            return trainer.world_size, trainer.global_step

        print("RESULT", json.dumps(ray.get(fit.remote())))
        """,
        activate=f". {CACHE}/venv-ml/bin/activate; export TORCHINDUCTOR_CACHE_DIR=~/torch-cache",
    )
    assert result_in(output) == [1, 2]


def test_the_guides_recipe_for_submitit(lab):
    guide = (ROOT / "man/sray.7").read_text()
    lab.write("recipe.py", re.search(r"^(import submitit\n.*?)^\.Ed", guide, re.S | re.M)[1])
    assert lab.run(f"{OTHERS}; python recipe.py", timeout=SLOWLY).stdout.splitlines()[-1] == "2"
    said = "".join(path.read_text() for path in lab.home.glob("logs/*.err"))
    assert "ready in" in said and "sray: warning" not in said


def test_hydras_launcher_runs_copies_and_is_told_so(lab):
    lab.write(
        "app.py",
        """
        import hydra, ray

        @hydra.main(version_base=None)
        def main(config):
            ray.init(num_cpus=1)

        if __name__ == "__main__":
            main()
        """,
    )
    launcher = "hydra/launcher=submitit_slurm hydra.launcher.nodes=2 hydra.launcher.mem_gb=2"
    directive = "+hydra.launcher.additional_parameters.ray-cluster=true"
    lab.run(f"{OTHERS}; python app.py --multirun {launcher} {directive}", timeout=SLOWLY)
    said = "".join(path.read_text() for path in lab.home.glob("multirun/*/*/.submitit/*/*.err"))
    assert said.count("these drivers compete") == 1
