"""Ray and the script run in pyxis's container. With the stand-ins, only sray's side is shown."""

import time

import pytest
from lab import check_clean, result_in, running_lab, until
from pyxis import prepared

LOOK = """
    import json, os, shutil, socket, ray

    def look():
        import only_in_image
        names = "FROM_IMAGE", "SHADOWED", "LANG", "MINE", "CUDA_VISIBLE_DEVICES", "SLURM_STEP_ID"
        return {"host": socket.gethostname(), "directory": os.getcwd(), "uid": os.getuid(),
                "sees_sray": os.path.exists(os.environ["PROGRAM"]),
                "sees_scripts_file": os.path.exists("/tmp/from-script"),
                **{name: os.environ.get(name) for name in names}}

    ray.init(num_cpus=1, logging_level="ERROR")
    tasks = [ray.remote(label_selector={"sray/node": node["NodeName"]})(look).remote()
             for node in sorted(ray.nodes(), key=lambda node: node["NodeName"]) if node["Alive"]]
    print("RESULT", json.dumps({"driver": look(), "tasks": ray.get(tasks),
                                "GPU": ray.cluster_resources().get("GPU", 0)}))
"""


class Site:
    def __init__(self, lab, pyxis):
        self.lab, self.pyxis = lab, pyxis
        self.mounts = f"{lab.home}:/work"
        self.options = (
            f"--container-image={pyxis.image} --container-mounts={self.mounts}"
            " --container-workdir=/work"
        )
        self.before = f"export SHADOWED=host PROGRAM={lab.prefix}/bin/sray"

    def run(self, line, **settings):
        return self.lab.run(f"{self.before}; {line}", **settings)

    def sbatch(self, options, body):
        name = f"job-{time.monotonic_ns()}.sh"
        self.lab.write(name, f"#!/bin/bash\n#SBATCH {options}\n{body}\n")
        return self.lab.job(self.run(f"sbatch --parsable {name}").stdout)


@pytest.fixture(scope="module", params=["stand-in", "real"])
def module_site(request, prefix):
    conf = "KillWait=600"  # so a cancelled job has to end its containers itself
    with (
        prepared(request.param == "real") as pyxis,
        running_lab(prefix, PLUGSTACK=pyxis.plugstack(prefix, first=True), CONF=conf) as lab,
    ):
        pyxis.install(lab)
        lab.write("look.py", LOOK)
        yield Site(lab, pyxis)


@pytest.fixture
def site(module_site):
    yield module_site
    module_site.lab.cancel_all()
    until(lambda: not module_site.pyxis.containers(module_site.lab), "containers to go", timeout=30)
    check_clean(module_site.lab)


only_real = pytest.mark.parametrize("module_site", ["real"], indirect=True)


def assert_all_inside(result, hosts=("n1", "n2")):
    assert [task["host"] for task in result["tasks"]] == list(hosts)
    for seen in result["driver"], *result["tasks"]:
        assert (seen["FROM_IMAGE"], seen["SHADOWED"], seen["LANG"]) == ("yes", "image", None)
        assert (seen["directory"], seen["sees_sray"]) == ("/work", False)


def test_a_batch_job(site):
    body = "export MINE=$'two\\nlines'; touch /tmp/from-script; python look.py; exit 7"
    job = site.sbatch(f"--ray-cluster -N2 --gpus=3 {site.options}", body)
    assert job.wait() == 7, job.output
    result = result_in(job.output)
    assert_all_inside(result)
    assert result["GPU"] == 3
    assert [task["MINE"] for task in result["tasks"]] == ["two\nlines"] * 2
    assert [task["sees_scripts_file"] for task in result["tasks"]] == [True, False]
    assert (result["driver"]["SLURM_STEP_ID"], "warning" in job.output) == (None, False)
    assert result["driver"]["CUDA_VISIBLE_DEVICES"] == "0,1"


@pytest.mark.slow
@pytest.mark.parametrize("where", ["job", "step"])
def test_a_pools_node_runs_in_the_image_too(site, where):
    site.lab.write(
        "grow.py",
        """
        import ray, runpy
        ray.init(logging_level="ERROR")
        ray.get(ray.remote(label_selector={"sray/pool": "default"})(lambda: None).remote())
        ray.shutdown()
        runpy.run_path("look.py", run_name="__main__")
        """,
    )
    options, step = (site.options, "") if where == "job" else ("", f"srun {site.options}")
    job = site.sbatch(
        f"--ray-cluster --ray-max-nodes=2 --exclusive {options}", f"{step} python grow.py"
    )
    assert_all_inside(job.result())


@pytest.mark.slow
def test_srun_with_the_options_apart_and_one_of_them_in_the_command(site):
    options = site.options.replace("=", " ").replace("--container-workdir", "--container-wo")
    line = f"srun -N2 {options} --ray-cluster sh -c 'python look.py; echo $0' --container-name=x"
    output = site.run(line).stdout
    assert_all_inside(result_in(output))
    assert output.endswith("\n--container-name=x\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "{variables} sbatch -W -o out --ray-cluster --wrap='{command}' >&2; cat out",
        "{variables} srun --ray-cluster {command}",
        "srun --export=ALL,PYXIS_CONTAINER_IMAGE={image} --ray-workers {command}",
        "salloc --container-image={image} srun --ray-cluster {command}",
        "sbatch -W -o out --export=NONE --container-image={image} --ray-cluster"
        " --wrap='{command}' >&2; cat out",
    ],
)
def test_other_ways_to_name_the_image(site, line):
    image = site.pyxis.image
    command = "printenv FROM_IMAGE SRAY_NODES"
    done = site.run(line.format(variables=f"PYXIS_CONTAINER_IMAGE={image}", **locals()))
    assert done.stdout == "yes\n1\n"


@pytest.mark.slow
def test_a_container_step_of_a_script_starts_ray_in_its_image(site):
    body = f"export PYXIS_CONTAINER_MOUNTS={site.mounts}\n"
    step = f"srun -N1 -n1 -w n2 --container-image={site.pyxis.image} --container-workdir=/work"
    job = site.sbatch("--ray-cluster -N2", f"{body}{step} python look.py")
    assert_all_inside(job.result())


@pytest.mark.slow
def test_a_container_step_still_runs_when_the_cluster_has_been_stopped(site):
    step = f"srun -N2 {site.options} printenv FROM_IMAGE"
    assert site.sbatch("--ray-cluster -N2", f"sray stop; {step}").succeed().endswith("yes\nyes\n")


@pytest.mark.slow
def test_a_container_step_of_another_job_is_left_alone(site):
    other = site.sbatch("-w n2", "echo holding; sleep 600")
    other.wait_for("holding")
    step = f"srun --jobid={other.id} --overlap {site.options} printenv FROM_IMAGE"
    assert site.sbatch("--ray-cluster -w n1", step).succeed() == "yes\n"


@pytest.mark.slow
def test_workers_with_no_command_then_exec_and_a_job_that_joins(site):
    lab = site.lab
    job = site.sbatch("-w n1", f"srun --ray-workers {site.options}")
    job.wait_for("serving until stopped")
    joined = site.sbatch(f"--ray-join={job.id} -w n2 {site.options}", "python look.py")
    assert_all_inside(joined.result())
    assert_all_inside(result_in(lab.run(f"sray exec --job {job.id} python look.py").stdout), ["n1"])
    lab.run(f"sray stop --job {job.id}")
    job.succeed()


@pytest.mark.slow
def test_a_setup_file_runs_inside(site):
    site.lab.write("inside.sh", "export MINE=$FROM_IMAGE")
    job = site.sbatch(f"--ray-cluster --ray-setup=inside.sh {site.options}", "python look.py")
    assert job.result()["tasks"][0]["MINE"] == "yes"


def test_a_handler_for_sigterm_still_has_the_containers_files(site):
    handler = "sleep 2; cat /etc/environment >/work/saved; exit"
    job = site.sbatch(
        f"--ray-cluster -N2 {site.options}",
        # Slurm may signal the sleep first, and a script that then ended would miss its own signal.
        f"trap '{handler}' TERM; echo holding; while :; do sleep 600 & wait; done",
    )
    job.wait_for("holding")
    site.lab.run(f"scancel --signal=USR1 {job.id}; scancel {job.id}")
    job.wait()
    assert "FROM_IMAGE" in (site.lab.home / "saved").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--container-image=/no/such.sqsh", "the container did not start"),
        ("{options} --container-unshare=net", "with --container-unshare=net, Ray cannot"),
        ("{options} --export=ALL,PYXIS_CONTAINER_UNSHARE=net", "with --container-unshare=net"),
        ("{options} --ray-launcher=env", "both pyxis's container and the launcher 'env'"),
        ("{options} --ray-spill='a b'", "pyxis cannot mount"),
    ],
)
def test_what_cannot_work_is_named_before_the_command_runs(site, options, cause):
    done = site.run(
        f"srun --ray-cluster {options.format(options=site.options)} echo ran", check=False
    )
    assert done.returncode != 0 and done.stdout == ""
    assert cause in done.stderr


def test_a_job_without_rays_options_is_left_alone(site):
    show = "sh -c 'echo $FROM_IMAGE; env | grep -c SRAY; :'"
    assert site.run(f"srun {site.options} {show}").stdout.split() == ["yes", "0"]


@pytest.mark.slow
@only_real
def test_a_named_container_is_kept_saved_and_used_again(site):
    lab = site.lab
    options = f"{site.options} --container-name=kept --container-save=saved.sqsh"
    made = f"--ray-cluster -N2 {options} --container-writable --container-remap-root"
    assert site.sbatch(made, "echo $UID >/opt/made; chown 5 /opt/made").succeed() == ""
    assert lab.run("unsquashfs -cat saved.sqsh opt/made").stdout == "0\n"
    assert len(site.pyxis.containers(lab)) == 2

    again = f"--container-name=kept --container-mounts={site.mounts} --container-workdir=/work"
    step = f"srun -N1 -n1 {again} --no-container-remap-root --container-env=MINE python look.py"
    result = site.sbatch("--ray-cluster -N2", f"MINE=1 {step}").result()
    assert_all_inside(result)
    assert [task["uid"] for task in result["tasks"]] == [61001, 61001]
    for node in lab.nodes:
        lab.on(node, "rm -rf /run/enroot/enroot/*", check=True)


@pytest.mark.slow
def test_the_order_in_plugstack_conf_does_not_matter(site, make_lab, prefix):
    lab = make_lab(nodes=1, PLUGSTACK=site.pyxis.plugstack(prefix, first=False))
    site.pyxis.install(lab)
    options = f"--ray-cluster --container-image={site.pyxis.image}"
    show = "printenv FROM_IMAGE"
    line = f"srun {options} {show}; sbatch -W -o out {options} --wrap='{show}' >&2"
    assert lab.run(f"{line}; cat out").stdout == "yes\nyes\n"
