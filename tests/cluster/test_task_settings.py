"""Tasks see what they would under a Ray that their program had started itself."""

import json
import re

import pytest
from lab import ACTIVATE, VENV, result_in

CLUSTER = "-N2 --ntasks-per-node=1 -c2 --mem=3G --ray-cluster"

# `look.py NAME [CODE]` runs CODE, and saves what the driver and a task on each node then see.
LOOK = """
    import json, os, resource, sys, tempfile
    exec("".join(sys.argv[2:]))
    import ray

    def look():
        mask = os.umask(0)
        os.umask(mask)
        kinds = resource.RLIMIT_STACK, resource.RLIMIT_FSIZE
        limits = [resource.getrlimit(kind)[0] for kind in kinds]
        return {"env": dict(os.environ), "umask": mask, "limits": limits, "folder": os.getcwd(),
                "tmp": tempfile.gettempdir(), "path": sys.path}

    ray.init(logging_level="ERROR", **globals().get("arguments", {}))
    task = ray.remote(num_cpus=0)(look)
    nested = ray.remote(num_cpus=0)(
        lambda node: ray.get(task.options(label_selector={"sray/node": node}).remote()))
    tasks = ray.get([task.options(label_selector={"sray/node": "n1"}).remote(),
                     nested.remote("n2")])
    json.dump([look(), *tasks], open(sys.argv[1] + ".json", "w"))
"""
JOB_WIDE = """
    SLURM_JOB_ID SLURM_JOBID SLURM_JOB_NAME SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_JOB_NODELIST
    SLURM_JOB_PARTITION SLURM_CPUS_PER_TASK SLURM_MEM_PER_NODE SLURM_SUBMIT_HOST SLURM_CPUS_ON_NODE
"""


@pytest.fixture(autouse=True)
def look(module_lab):
    module_lab.write("look.py", LOOK)


def saved(lab, name):
    return json.loads((lab.home / f"{name}.json").read_text())


def warnings_of(output):
    return re.findall(r"^sray: warning: (?!.*fast-start)(.*)", output, re.M)


def check_alike(seen, *names):
    driver, *tasks = seen
    for task in tasks:
        for key in "umask", "limits", "folder", "tmp":
            assert task[key] == driver[key], key
        for name in names:
            assert task["env"].get(name) == driver["env"].get(name), name


def test_each_program_of_a_job_has_its_own(lab):
    body = f"""
        set -e; {ACTIVATE}; mkdir -p scratch elsewhere
        (
            export TMPDIR=$PWD/scratch FIRST=1 BOTH=first GONE=1; umask 077; ulimit -Ss unlimited
            python look.py first 'os.environ["SECRET"] = "é\\udcff"; del os.environ["GONE"]'
        )
        (
            cd elsewhere; export BOTH=second PYTHONPATH=/mine:$PYTHONPATH; ulimit -f 99999999
            python ../look.py ../second 'os.environ["RANK"] = "3"; os.umask(0o027)'
        )
        TMPDIR=$(mktemp -d) python look.py local 'os.environ["SECRET"] = "open" "sesame"'
        rmdir /tmp/tmp.*
        A=1 python look.py given 'arguments = dict(runtime_env=dict(env_vars=dict(A="2")))'
        if grep -rs opensesame $SRAY_FOLDER/ray/session_latest/logs; then exit 1; fi
    """
    output = lab.sbatch(CLUSTER, body).succeed()
    names = ["FIRST", "BOTH", "GONE", "SECRET", *JOB_WIDE.split()]

    first = saved(lab, "first")
    check_alike(first, *names)
    assert first[2]["env"]["SECRET"] == "é\udcff" and "GONE" not in first[2]["env"]
    assert (first[2]["umask"], first[2]["limits"][0]) == (0o077, -1)
    assert first[2]["tmp"] == f"{lab.home}/scratch" and first[2]["env"]["SLURM_NNODES"] == "2"
    assert not [name for name in first[2]["env"] if re.match("SLURM_(NTASKS|PROCID|STEP)", name)]

    second = saved(lab, "second")
    check_alike(second, *names)
    assert second[2]["env"]["BOTH"] == "second" and not {"FIRST", "RANK"} & set(second[2]["env"])
    assert (second[2]["umask"], second[2]["tmp"]) == (0o027, "/tmp")
    assert second[2]["limits"][0] != -1 != second[2]["limits"][1]
    assert second[2]["folder"].endswith("/elsewhere") and "/mine" in second[2]["path"]

    driver, beside, far = saved(lab, "local")
    assert beside["tmp"] == driver["tmp"] != far["tmp"] == "/tmp"
    assert far["env"]["SECRET"] == "opensesame"
    (warning,) = warnings_of(output)
    assert warning.startswith(f"n2: cannot use TMPDIR={driver['tmp']} (No such file")

    assert [process["env"]["A"] for process in saved(lab, "given")] == ["1", "2", "2"]


@pytest.mark.slow
def test_an_option_fixes_all_but_what_the_program_changes(lab):
    lab.write("setup.sh", f"{ACTIVATE}; export OF_SETUP=$(hostname) BOTH=setup; umask 007")
    body = f"""
        set -e; export OF_SCRIPT=1 BOTH=script TMPDIR=$PWD/scratch; mkdir -p $TMPDIR; umask 077
        {VENV}/bin/python look.py script 'os.environ["OF_PROGRAM"] = "1"'
        sray exec python look.py exec 'os.environ["OF_PROGRAM"] = "2"'
    """
    output = lab.sbatch(f"{CLUSTER} --ray-setup=setup.sh", body).succeed()
    names = "OF_SETUP", "BOTH", "OF_SCRIPT", "OF_PROGRAM"
    task = saved(lab, "script")[2]
    assert [task["env"].get(name) for name in names] == ["n2", "setup", None, "1"]
    assert (task["umask"], task["tmp"]) == (0o007, f"{lab.home}/scratch")
    task = saved(lab, "exec")[2]
    assert [task["env"].get(name) for name in names] == ["n2", "setup", None, "2"]
    assert task["tmp"] == "/tmp"
    (warning,) = warnings_of(output)
    assert "OF_SCRIPT" in warning and "OF_PROGRAM" not in warning


@pytest.mark.slow
def test_a_small_limit_is_for_tasks_and_not_for_rays_daemons(lab):
    body = f"""
        set -e; {ACTIVATE}; (ulimit -Sf 2000; python look.py small)
        python look.py large 'os.environ["ENVIRONMENT"] = "test"'
    """
    lab.sbatch(CLUSTER, body).succeed()
    check_alike(saved(lab, "small"))
    check_alike(saved(lab, "large"), "ENVIRONMENT")


@pytest.mark.slow
def test_tasks_of_a_submitted_job_see_their_own_gpu_alone(lab):
    """On placeholder GPUs."""
    lab.write(
        "mask.py",
        """
        import os, ray
        os.environ["MINE"] = "set"
        names = "CUDA_VISIBLE_DEVICES", "MINE"
        look = ray.remote(num_gpus=1)(lambda: [os.environ[name] for name in names])
        print("sees", *ray.get(look.remote()))
        """,
    )
    body = f"{ACTIVATE}; ray job submit -- python mask.py"
    output = lab.sbatch("--gres=gpu:2 --ray-cluster --ray-dashboard=on", body).succeed()
    assert re.search(r"^sees \d set$", output, re.M)


@pytest.mark.slow
def test_limits_reach_tasks_without_the_hook(lab):
    body = f"""
        {ACTIVATE}; mkdir -p scratch; export TMPDIR=$PWD/scratch; umask 027; ulimit -Ss 30000
        python look.py bare && sray exec python look.py exec
    """
    lab.sbatch(f"{CLUSTER} --ray-attach=off", body).succeed()
    for name in "bare", "exec":
        check_alike(seen := saved(lab, name), *JOB_WIDE.split())
        assert (seen[2]["umask"], seen[2]["limits"][0]) == (0o027, 30000 << 10)


@pytest.mark.slow
def test_each_component_has_its_own_job_variables(lab):
    options = "-N1 -w n1 -c1 --mem=2G --ray-cluster\n#SBATCH hetjob\n#SBATCH -N1 -w n2 -c3 --mem=3G"
    lab.sbatch(options, f"{ACTIVATE}; python look.py parts").succeed()
    names = "SLURM_NODELIST", "SLURM_CPUS_PER_TASK", "SLURM_MEM_PER_NODE"
    seen = [[task["env"][name] for name in names] for task in saved(lab, "parts")[1:]]
    assert seen == [["n1", "1", "2048"], ["n2", "3", "3072"]]


def test_a_library_cannot_copy_the_heads_network_to_other_nodes(lab):
    """vLLM puts them in a runtime_env. A value that the user chose does travel."""
    copy = "{name: os.environ[name] for name in ('VLLM_HOST_IP', 'GLOO_SOCKET_IFNAME')}"
    code = f"arguments = dict(runtime_env=dict(env_vars={copy}))"
    body = f'{ACTIVATE}; GLOO_SOCKET_IFNAME=mine python look.py copied "{code}"'
    lab.sbatch(CLUSTER, body).succeed()
    task = saved(lab, "copied")[2]["env"]
    assert (task["VLLM_HOST_IP"], task["GLOO_SOCKET_IFNAME"]) == ("198.18.0.3", "mine")


def test_two_engines_get_different_vllm_ports(lab):
    lab.write("engine/vllm.py", "import os; PORT = os.environ['VLLM_PORT']")
    lab.write(
        "engine/engine.py",
        """
        import os, subprocess, sys, vllm
        print("port", vllm.PORT, flush=True)
        if sys.argv[1:]:
            subprocess.run([sys.executable, "engine.py"], check=True)
        """,
    )
    body = """
        cd engine; echo port $VLLM_PORT; python3 engine.py and-another; python3 engine.py
        VLLM_PORT=5 python3 engine.py and-another
    """
    output = lab.sbatch("--ray-cluster", body).succeed()
    script, first, second, later, *chosen = re.findall(r"^port (\d+)", output, re.M)
    assert script == first == later != second and chosen == ["5", "5"]


@pytest.mark.slow
def test_a_driver_starts_with_only_rocrs_mask(lab):
    """On placeholder GPUs."""
    masks = "-u CUDA_VISIBLE_DEVICES -u HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES=2,3"
    body = f"{ACTIVATE}; env {masks} python probe.py"
    seen = lab.sbatch("-N1 --gres=gpu:2 --ray-cluster", body).result()
    assert seen["driver"]["env"]["HIP_VISIBLE_DEVICES"] == "0,1" and seen["nodes"][0]["GPU"] == 2


@pytest.mark.slow
def test_packages_of_a_runtime_env_go_to_a_disk(lab):
    lab.write("modules/tiny/__init__.py", "")
    lab.write(
        "where.py",
        """
        import json, os, subprocess, ray
        def where():
            import tiny
            resources = os.environ["SRAY_FOLDER"] + "/ray/session_latest/runtime_resources"
            paths = [tiny.__file__, resources + "/pip/", resources + "/uv/", resources]
            return subprocess.check_output(["stat", "-fc%T", *paths], text=True).split()
        ray.init(runtime_env={"py_modules": ["modules/tiny"]})
        print("RESULT", json.dumps(ray.get(ray.remote(where).remote())))
        """,
    )
    output = lab.sbatch(f"{CLUSTER} --ray-head-cpus=0", f"{ACTIVATE}; python where.py").succeed()
    assert [kind == "tmpfs" for kind in result_in(output)] == [False, False, False, True]


@pytest.mark.slow
def test_a_runtime_env_with_pip(lab):
    lab.write(
        "with_pip.py",
        """
        import json, subprocess, sys, zipfile, ray
        with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "")
            wheel.writestr("tiny-1.dist-info/METADATA",
                           "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n")
            wheel.writestr("tiny-1.dist-info/WHEEL",
                           "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        def where():
            import tiny
            return subprocess.check_output(["stat", "-fc%T", sys.prefix, tiny.__file__], text=True)
        ray.init(runtime_env={"pip": ["tiny"]})
        print("RESULT", json.dumps(ray.get(ray.remote(where).remote()).split()))
        """,
    )
    body = f"{ACTIVATE}; PIP_NO_INDEX=1 PIP_FIND_LINKS=$PWD python with_pip.py"
    kinds = lab.sbatch("-N1 --mem=2G --ray-cluster", body).result()
    assert len(kinds) == 2 and "tmpfs" not in kinds
