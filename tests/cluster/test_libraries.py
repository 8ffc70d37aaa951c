"""Ray's libraries run unchanged: each test submits an example as its user would."""

import re

import pytest
from background import Background
from lab import CACHE, VENV, until

SETTINGS = [
    f"VENV={CACHE}/venv-ml",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=600",
    "TORCHINDUCTOR_CACHE_DIR=torch-cache",  # which torch would leave in /tmp
]
ML = f"--chdir=examples -o ../slurm-%j.out --ray-dashboard=off --export=ALL,{','.join(SETTINGS)}"
SLOWLY = 900
CANNOT_CONNECT = 7  # curl's status

# Takes the place of the vllm command, and asks of Ray what vLLM's executor does: a GPU bundle for
# each rank with the first on the driver's node, and one address for each node.
VLLM_STAND_IN = """
    import argparse, http.server, json, os, socket, socketserver
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    parser = argparse.ArgumentParser()
    for name in ("--tensor-parallel-size", "--pipeline-parallel-size"):
        parser.add_argument(name, type=int)
    parser.add_argument("--uds")
    given, _ = parser.parse_known_args()

    ray.init()
    ranks = given.tensor_parallel_size * given.pipeline_parallel_size
    bundles = [{"GPU": 1.0} for _ in range(ranks)]
    bundles[0]["node:" + os.environ["VLLM_HOST_IP"]] = 0.001
    group = ray.util.placement_group(bundles, strategy="PACK")
    ray.get(group.ready())

    @ray.remote(num_cpus=0, num_gpus=1)
    class Rank:
        def describe(self):
            addresses = [os.environ["VLLM_HOST_IP"], ray.util.get_node_ip_address()]
            return [socket.gethostname(), *addresses, os.environ["CUDA_VISIBLE_DEVICES"]]

    workers = [
        Rank.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank)).remote()
        for rank in range(ranks)
    ]
    held = socket.create_server(("", int(os.environ["VLLM_PORT"])))
    print("RESULT", json.dumps({
        "shape": [given.tensor_parallel_size, given.pipeline_parallel_size],
        "driver": [os.environ["SRAY_HEAD_ADDR"], os.environ["VLLM_HOST_IP"],
                   ray.util.get_node_ip_address()],
        "ranks": ray.get([worker.describe.remote() for worker in workers]),
    }))
    if not given.uds:  # as in an earlier release's example
        raise SystemExit

    class Models(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + self.path.encode())

    server = socketserver.UnixStreamServer(given.uds, Models)
    os.chmod(given.uds, 0o666)  # as uvicorn does
    print("serving", flush=True)
    server.serve_forever()
"""


@pytest.mark.slow
def test_train_spans_two_nodes_and_a_second_job_resumes(lab):
    first = lab.submit(f"{ML} examples/train.sbatch --epochs 2").succeed(SLOWLY)
    assert "epochs 0 to 1 on n1 n2\n" in first
    second = lab.submit(f"{ML} examples/train.sbatch --epochs 4").succeed(SLOWLY)
    assert "epochs 2 to 3 on n1 n2\nslope 3.0\n" in second
    assert "sray: warning" not in first + second


@pytest.mark.slow
def test_tune(lab):
    output = lab.submit(f"{ML} examples/tune.sbatch").succeed(SLOWLY)
    assert "4 trials on n1 n2\nbest x: 2\n" in output
    assert "sray: warning" not in output


@pytest.mark.slow
def test_another_users_lock_folder_does_not_stop_a_driver_that_reads_a_checkpoint(lab):
    lab.write("saved/step", "7")
    read = "from ray import tune; tune.Checkpoint('$PWD/saved').to_directory('copied')"
    lab.on("n1", "install -d -o bob -m 755 /tmp/_ray_lockfiles", check=True)
    try:
        lab.sbatch("--ray-cluster -w n1", f'{CACHE}/venv-ml/bin/python -c "{read}"').succeed(SLOWLY)
    finally:
        lab.on("n1", "rmdir /tmp/_ray_lockfiles", check=True)
    assert (lab.home / "copied/step").read_text() == "7"


@pytest.mark.slow
def test_data(lab):
    output = lab.submit(f"{ML} examples/data.sbatch").succeed(SLOWLY)
    assert f"squared on n1 n2\nsum: {sum(n * n for n in range(100_000))}\n" in output
    assert "sray: warning" not in output


def follow_advice(lab, job):
    """Starts the `sray forward` that an example has printed. Returns it, and the line for curl."""
    advice = re.search(r"^on a login node: (.*)\nand beside it: (.*)", job.output, re.M)
    assert advice, job.output
    return Background(lab, advice[1]), advice[2]


@pytest.mark.slow
def test_serve_answers_through_a_private_socket(lab):
    job = lab.submit(f"{ML} examples/serve.sbatch")
    until(lambda: "curl -H" in job.output or job.ended(), "Serve to start", SLOWLY)
    forward, curl = follow_advice(lab, job)
    answers = lab.run(f"cd examples; for i in $(seq 20); do {curl}; done").stdout.splitlines()
    assert len(answers) == 20
    assert set(answers) <= {"hello from n1", "hello from n2"}

    # The port is closed to other hosts, but on the head only the key keeps Bob out.
    port = lab.status(job.id)["ports"]["first_free"]
    assert lab.run(f"curl n1:{port}", "bob", check=False).returncode == CANNOT_CONNECT
    assert lab.run(f"srun -w n1 --mem=100M curl 127.0.0.1:{port}", "bob").stdout == "wrong key\n"

    lab.run(f"sray stop --job {job.id}")
    assert "sray: warning" not in job.succeed()
    forward.wait_for("status 0")


def test_what_vllm_asks_of_ray(lab):
    """On placeholder GPUs, and without vLLM itself."""
    lab.write("vllm/stand_in.py", VLLM_STAND_IN)
    lab.write("vllm/bin/vllm", '#!/bin/sh\nexec python vllm/stand_in.py "$@"\n')
    lab.write("vllm/bin/activate", f"PATH={lab.home}/vllm/bin:{VENV}/bin:$PATH\n")
    settings = "--mem=3G --export=ALL,VENV=vllm"
    job = lab.submit(f"{settings} examples/vllm.sbatch a/model")
    job.wait_for("serving\n")
    forward, curl = follow_advice(lab, job)
    assert lab.run(curl).stdout == "/v1/models"
    inner = f"{lab.status(job.id)['folder']}/vllm.sock"
    for there, socket in ("", forward.socket), ("srun -w n1 --mem=100M", inner):
        bobs = lab.run(f"{there} curl --unix-socket {socket} localhost", "bob", check=False)
        assert bobs.returncode == CANNOT_CONNECT
    lab.run(f"sray stop --job {job.id}")
    forward.wait_for("status 0")
    seen = job.result()

    head, other = "198.18.0.2", "198.18.0.3"
    assert seen["shape"] == [2, 2]
    assert seen["driver"] == [head] * 3
    assert seen["ranks"][0][0] == "n1"
    assert sorted(seen["ranks"]) == [
        ["n1", head, head, "0"],
        ["n1", head, head, "1"],
        ["n2", other, other, "0"],
        ["n2", other, other, "1"],
    ]
