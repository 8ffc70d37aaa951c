"""Ray's workers get the interpreter and the variables of the script, however it set them up."""

import re

import pytest
from lab import ACTIVATE, CACHE, VENV, result_in

CLUSTER = "-N2 --mem=2G --ray-cluster"
CONDA = CACHE / "conda"
CONDA_HOOK = f'eval "$({CONDA}/bin/conda shell.bash hook)"'

# Prints the interpreter, the folder and the variables of the driver, and of a task on each node.
DRIVER = """
    import json, os, socket, sys
    import ray

    def look():
        return {"host": socket.gethostname(), "prefix": sys.prefix, "python": sys.version,
                "ray": ray.__version__, "folder": os.getcwd(), "env": dict(os.environ)}

    def main():
        os.environ["IN_PYTHON"] = "set"
        ray.init(logging_level="ERROR", num_cpus=1)
        task = ray.remote(num_cpus=0)(look)
        nodes = ray.get([task.options(label_selector={"sray/node": name}).remote()
                         for name in ("n1", "n2")])
        print("RESULT", json.dumps({"driver": look(), "nodes": nodes}), flush=True)

    if __name__ == "__main__":
        main()
"""
CONNECT = "-c 'import ray; ray.init(logging_level=\"ERROR\")'"

# Stays until the job's output has a text: sray lets a later client in before it looks at it.
STAY = """
    import os, sys, time
    from pathlib import Path
    import ray

    ray.init(logging_level="ERROR")
    output = Path.home() / f"slurm-{os.environ['SLURM_JOB_ID']}.out"
    while sys.argv[1] not in output.read_text():
        time.sleep(0.2)
"""


@pytest.fixture(autouse=True)
def driver(module_lab):
    module_lab.write("driver.py", DRIVER)


def layered_venv(path):
    """Shell text that makes a venv of its own which borrows the packages of the tests' venv."""
    return (
        f"/usr/bin/python3 -m venv --without-pip {path} && "
        f"echo {VENV}/lib/*/site-packages >$(echo {path}/lib/*/site-packages)/borrowed.pth"
    )


def warnings_of(output):
    return re.findall(r"^sray: warning: (.*)", output, re.MULTILINE)


def check_all_run_in(prefix, output, **variables):
    seen = result_in(output)
    assert [node["host"] for node in seen["nodes"]] == ["n1", "n2"]
    for process in (seen["driver"], *seen["nodes"]):
        assert process["env"]["IN_PYTHON"] == "set"
        assert process["prefix"] == str(prefix)
        assert process["python"] == seen["driver"]["python"]
        assert {name: process["env"].get(name) for name in variables} == variables
    return seen


def test_a_venv_and_the_clients_that_come_later(lab):
    lab.run(layered_venv("other"))
    lab.write("stay.py", STAY)
    output = lab.sbatch(
        CLUSTER,
        f"""
        set -e
        if false; then ray start --head; fi
        if false; then ray stop; fi
        {ACTIVATE}
        export TOKENIZERS=$'two\\nlines, "é" $HOME' OMP_NUM_THREADS=7 TMPDIR=$PWD/{"t" * 90}
        mkdir -p $TMPDIR work; cd work
        python ../driver.py
        LATE=1 RAY_task_max_retries=1 python ../stay.py 'has variables' &
        LATE=1 RAY_task_max_retries=1 python3 ../stay.py 'has variables'; wait $!
        ../other/bin/python ../stay.py 'a client runs in'
        """,
    ).succeed()

    seen = check_all_run_in(VENV, output, TOKENIZERS='two\nlines, "é" $HOME')
    for node in seen["nodes"]:
        assert node["folder"] == f"{lab.home}/work"
        assert node["env"]["OMP_NUM_THREADS"] == "1"
        assert node["env"]["TMPDIR"] == seen["driver"]["env"]["TMPDIR"]
    start, stop, late, other = warnings_of(output)
    assert start.startswith("line 5 of the script runs `ray start`")
    assert stop.startswith("line 6 of the script runs `ray stop`")
    assert "has variables that the workers do not: RAY_task_max_retries;" in late
    assert f"other/bin/python, but Ray's workers in {VENV}/bin/python" in other


@pytest.mark.slow
def test_a_first_client_on_another_node_whose_title_hides_its_venv(lab):
    """As vLLM's engine does, in a venv that is not activated."""
    lab.write(
        "engine.py",
        """
        import multiprocessing, ray, driver

        def engine():
            ray._raylet.setproctitle("VLLM::EngineCore")
            assert open("/proc/self/cmdline").read().startswith("VLLM::")
            driver.main()

        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=engine).start()
        """,
    )
    output = lab.sbatch(
        f"{CLUSTER} --gres=gpu:2",
        f"srun -N1 -n1 -w n2 --gres=gpu:1 env STEP=mine {VENV}/bin/python engine.py",
    ).succeed()

    seen = check_all_run_in(VENV, output, STEP="mine")
    assert seen["driver"]["host"] == "n2"
    assert "4 GPUs" in output and "the environment of engine.py" in output
    for node in seen["nodes"]:
        assert node["env"]["SLURMD_NODENAME"] == node["host"]
        assert not {"SLURM_PROCID", "SLURM_STEP_ID", "SLURM_NTASKS"} & set(node["env"])
    assert warnings_of(output) == []


def test_python_names_a_venv(lab):
    body = f"{VENV}/bin/python driver.py; {ACTIVATE}; python {CONNECT}; sray exec -a which python"
    output = lab.sbatch(f"{CLUSTER} --ray-python={VENV}", body).succeed()
    check_all_run_in(VENV, output)
    assert output.count(f"{VENV}/bin/python\n") == 2
    assert warnings_of(output) == []


@pytest.mark.slow
def test_setup_builds_the_environment_where_no_folder_is_shared(lab):
    """The setup file and the job's folder are on the head alone."""
    setup = lab.write(
        "setup.sh",
        f"""
        {layered_venv("/tmp/job/venv")}
        . /tmp/job/venv/bin/activate
        export BUILT_ON=$(hostname)
        cd /tmp/job
        """,
    )
    lab.on("n1", "install -d -o alice /tmp/job /tmp/job/head", check=True)
    lab.on("n1", f"sed 's/$/\\r/' {setup} >/tmp/job/head/setup.sh", check=True)
    job = lab.sbatch(
        f"{CLUSTER} --chdir=/tmp/job/head --output={lab.home}/slurm-%j.out --ray-setup=setup.sh",
        """
        set -e
        sray start
        /tmp/job/venv/bin/python ~/driver.py
        sray exec --all bash -c 'echo "$BUILT_ON in $(pwd -P) with $(command -v python)"'
        """,
    )
    status = job.wait()
    for node in lab.nodes:
        lab.on(node, "rm -rf /tmp/job")
    assert status == 0, job.output

    seen = check_all_run_in("/tmp/job/venv", job.output)
    assert [node["env"]["BUILT_ON"] for node in seen["nodes"]] == ["n1", "n2"]
    for node in lab.nodes:
        assert f"{node} in /tmp/job with /tmp/job/venv/bin/python\n" in job.output
    (warning,) = warnings_of(job.output)
    assert warning.startswith("n2: /tmp/job/head is not on this node")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--ray-python=/no/venv", "python: No such file or directory; --ray-python=/no/venv must"),
        ("--ray-python=/usr/bin/python3", "/usr/bin/python3 has no Ray"),
        ("--ray-setup=missing.sh", "missing.sh: No such file"),
        ("--ray-setup=failing.sh", "no module named cuda"),
        ("--ray-setup=exiting.sh", "the setup file ended with status 0; it must"),
        ("--ray-setup=strict.sh", "the setup file ended with status 1"),
    ],
)
def test_an_environment_that_cannot_work_is_explained(lab, option, message):
    lab.write("failing.sh", "echo no module named cuda >&2; false")
    lab.write("strict.sh", "set -e; false; true")
    lab.write("exiting.sh", "exit 0")
    job = lab.sbatch(f"-N1 --ray-cluster {option}", "sleep 600")
    assert job.wait() == 125
    assert message in job.output


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ray"), [("ray", "2.58.0"), ("old-ray", "2.54.0")])
def test_conda(lab, name, ray):
    """The old Ray is also a minimal one, without the packages of ray[default]."""
    output = lab.sbatch(CLUSTER, f"{CONDA_HOOK}; conda activate {name}; python driver.py").succeed()
    seen = check_all_run_in(CONDA / "envs" / name, output, CONDA_DEFAULT_ENV=name)
    assert {node["ray"] for node in seen["nodes"]} == {ray}
    assert warnings_of(output) == []


@pytest.mark.slow
def test_a_venv_on_top_of_conda(lab):
    """Its `ray` command is conda's, and runs the base interpreter."""
    body = f"""
        {CONDA_HOOK}; conda activate ray
        python -m venv --without-pip --system-site-packages on-conda
        . on-conda/bin/activate
        ray status >/dev/null
        python driver.py
    """
    output = lab.sbatch(CLUSTER, body).succeed()
    check_all_run_in(lab.home / "on-conda", output, CONDA_DEFAULT_ENV="ray")
    assert warnings_of(output) == []


@pytest.mark.slow
@pytest.mark.parametrize("option", ["", "--ray-setup=modules.sh"])
def test_environment_modules(lab, option):
    lab.write(
        "modulefiles/ray/2",
        f"#%Module\nprepend-path PATH {VENV}/bin\nsetenv CUDA_HOME /opt/cuda\n",
    )
    lab.write(
        "modules.sh",
        ". /etc/profile.d/modules.sh; module purge; module use ~/modulefiles\nmodule load ray\n",
    )
    output = lab.sbatch(f"{CLUSTER} {option}", ". ./modules.sh; python driver.py").succeed()
    check_all_run_in(VENV, output, LOADEDMODULES="ray/2", CUDA_HOME="/opt/cuda")
    assert warnings_of(output) == []


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--project project", "--python project/.venv/bin/python"])
def test_uv_run(lab, flags):
    lab.run(layered_venv("project/.venv"))
    lab.write("project/pyproject.toml", '[project]\nname = "p"\nversion = "1"\n')
    uv = f"TMPDIR=$HOME {CACHE}/venv-ml/bin/uv"  # it leaves a lock file there
    body = f"{uv} run --offline {flags} driver.py"
    output = lab.sbatch(CLUSTER, body).succeed()
    check_all_run_in(lab.home / "project/.venv", output)
    assert warnings_of(output) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("elsewhere", "message"),
    [
        (CONDA / "envs/old-ray", r"n2: Ray 2\.54\.0 here but 2\.58\.0 on the head"),
        (VENV, r"n2: Python 3\.\d+\.\d+ here but 3\.12\.\d+ on the head"),
    ],
)
def test_versions_that_differ_are_named(lab, elsewhere, message):
    for node, environment in {"n1": CONDA / "envs/ray", "n2": elsewhere}.items():
        lab.on(node, f"ln -sfn {environment} /tmp/local", check=True)
    job = lab.sbatch(CLUSTER, "/tmp/local/bin/python driver.py")
    assert job.wait() == 125
    assert re.search(message, job.output), job.output
