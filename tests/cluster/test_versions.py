"""The other files' tests, run again on the releases of Slurm and Ray that the machine lacks, and
with fast-start on."""

import os
import subprocess
import sys

import pytest
from internals import TESTED_RELEASES
from lab import ACTIVATE, ROOT

pytestmark = pytest.mark.slow

MAIN_JOBS = [
    "test_main_job.py::test_two_nodes",
    "test_main_job.py::test_every_client_finds_it_and_workers_have_the_scripts_variables",
    "test_libcluster.py::test_the_monte_carlo_job",
]
# From 23.11 the plugin wraps a task in another way, and steps take their shares by other rules.
SLURM_MATTERS = [
    "test_main_job.py::test_placeholder_gpus_whole_and_shared",
    "test_faults.py::test_a_killed_process_fails_the_job",
    "test_faults.py::test_a_node_crashes",
    "test_signals.py::test_a_cancelled_job_leaves_nothing",
    "test_signals.py::test_each_signal_arrives_once_or_not_at_all",
    "test_plugin.py",
    "test_resources.py",
    "test_ways_in.py",
    "test_keys.py",
    "test_matrix.py",
    "test_memory.py",
    "test_preemption.py",
    "test_site_cases.py",
    "test_growing.py::test_it_grows_to_its_maximum_and_shrinks_without_losing_an_object",
    "test_pool_faults.py",
    "test_queued_join.py",
    "test_draining.py::test_in_the_grace_time_of_a_preemption",
    "test_requeue.py",
    "test_pyxis.py::test_a_batch_job[stand-in]",
    "test_pyxis.py::test_a_container_step_of_a_script_starts_ray_in_its_image[stand-in]",
    "test_pyxis.py::test_a_handler_for_sigterm_still_has_the_containers_files[stand-in]",
]
# These rest on parts of Ray that it does not document.
RAY_MATTERS = [
    "test_changed_ray.py",
    "test_demand.py::test_requests_that_never_fit_get_one_line_each_and_others_none",
    "test_demand.py::test_a_node_that_joins_counts_until_it_leaves",
    "test_growing.py",
    "test_draining.py::test_in_the_grace_time_of_a_preemption",
    "test_draining.py::test_a_node_stays_for_as_long_as_its_driver",
    "test_draining.py::test_a_node_stays_for_what_its_running_task_makes_elsewhere",
    "test_demand.py::test_an_earlier_programs_detached_actor_is_named",
    "test_idle.py",
    "test_top.py::TestABusyCluster",
    "test_stack.py::test_the_rank_that_differs_stands_out",
    "test_stack.py::test_scancel_leaves_the_stacks_with_the_logs[Python]",
    "test_memory.py",
    "test_large_nodes.py::test_a_worker_has_few_threads_on_a_node_of_many_cores",
]
FORKS = "test_fast_start.py::test_tasks_cannot_tell"
WITH_FAST_START = {
    "libraries": ["test_libraries.py"],
    "libcluster": ["test_libcluster.py", "test_libcluster_sweeps.py"],
    "sray": [
        "test_main_job.py",
        "test_task_settings.py",
        "test_stack.py",
        "test_top.py",
        "test_memory.py",
        "test_containers.py",
        "test_recover.py",
        "test_draining.py::test_in_the_grace_time_of_a_preemption",
        "test_commands.py::test_ray_client_gives_a_driver_on_a_login_node_and_wants_the_token",
    ],
}


def output_of(*command, **variables):
    done = subprocess.run(
        command,
        cwd=ROOT,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def run_tests(python, tests, **variables):
    paths = [f"tests/cluster/{test}" for test in tests]
    output = output_of(*python, "-B", "-m", "pytest", "-c", "tests/pytest.ini", *paths, **variables)
    assert output.endswith(" passed, 0 failed, 0 skipped"), output


def test_slurm_24_11():
    """Debian 13 also has a newer Python, which matters to fast-start."""
    assert output_of("scripts/trixie", "dpkg-query", "-Wf${Version}", "slurmd").startswith("24.11")
    run_tests(["scripts/trixie", "python"], [*MAIN_JOBS, *SLURM_MATTERS, FORKS])


@pytest.mark.parametrize("release", ["2.52", "newest"])
def test_ray(release):
    """scripts/requirements.txt names the release that all other tests use."""
    venv = output_of("scripts/ray-venv", release)
    run_tests([sys.executable], MAIN_JOBS + RAY_MATTERS, SRAY_TEST_VENV=venv)


@pytest.mark.parametrize("release", TESTED_RELEASES)
def test_each_release_that_gets_the_speed_patches_and_fast_start(release):
    run_tests([sys.executable], [FORKS], SRAY_TEST_VENV=output_of("scripts/ray-venv", release))


@pytest.mark.parametrize("name", WITH_FAST_START)
def test_with_fast_start(name):
    run_tests([sys.executable], WITH_FAST_START[name], SRAY_TEST_KEYS="fast-start=on")


def submit_with_a_ray_that_hides_its_internals(lab):
    lab.write(
        "hidden/sitecustomize.py",
        """
        import importlib, sys
        def import_module(name, package=None, real=importlib.import_module):
            is_for_sray = sys._getframe(1).f_globals["__name__"] == "internals"
            if is_for_sray and name.startswith("ray._"):
                print(name, file=open("asked", "a"))
                return object()
            return real(name, package)
        importlib.import_module = import_module
        """,
    )
    return lab.sbatch("--ray-cluster -N2", f"{ACTIVATE}; PYTHONPATH=~/hidden python probe.py")


def test_a_ray_without_the_internals_that_guard_the_token_is_refused(make_lab):
    job = submit_with_a_ray_that_hides_its_internals(make_lab())
    assert job.wait() == 125
    assert "cannot keep the token from other users with Ray 2." in job.output
    assert "RESULT" not in job.output


def test_a_site_without_tokens_takes_a_ray_without_the_internals(make_lab):
    lab = make_lab(keys="auth=none")
    job = submit_with_a_ray_that_hides_its_internals(lab)
    assert len(job.result()["nodes"]) == 2
    assert "ray._private.node" in (lab.home / "asked").read_text()


def submit_with_a_ray_that_has_no_tokens(lab):
    venv = output_of("scripts/ray-venv", "2.51")
    return lab.sbatch("--ray-cluster -N2 -c2", f"{venv}/bin/python probe.py")


def test_a_ray_too_old_for_tokens_is_refused(make_lab):
    job = submit_with_a_ray_that_has_no_tokens(make_lab())
    assert job.wait() != 0
    assert "Ray 2.51" in job.output and "has no tokens" in job.output
    assert "RESULT" not in job.output


def test_a_site_without_tokens_takes_it(make_lab):
    job = submit_with_a_ray_that_has_no_tokens(make_lab(keys="auth=none"))
    assert [node["CPU"] for node in job.result()["nodes"]] == [2, 2]
    assert "Ray 2.51" in job.output


def test_a_ray_that_cannot_keep_its_gcs_on_disk_is_refused_for_recovery(make_lab):
    venv = output_of("scripts/ray-venv", "2.52")
    job = make_lab().sbatch("--ray-cluster --ray-recover=on -N2", f"{venv}/bin/python probe.py")
    assert job.wait() != 0
    assert "Ray 2.52" in job.output and "which --ray-recover needs" in job.output
    assert "RESULT" not in job.output
