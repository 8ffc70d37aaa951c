"""What idle-timeout counts as work."""

import pytest
from lab import ACTIVATE

pytestmark = pytest.mark.slow


def test_a_driver_is_work_and_a_submitted_job_that_has_ended_is_not(lab):
    """The driver holds nothing, and sleeps for longer than the timeout."""
    driver = "import ray, time; ray.init(); time.sleep(20); print('slept')"
    job = lab.sbatch(
        "--ray-cluster --ray-dashboard=on --ray-idle-timeout=15s",
        f"""
        {ACTIVATE}
        python -c "{driver}" &
        ray job submit -- touch $PWD/submitted
        wait; sleep 120; echo never idle
        """,
    )
    output = job.succeed()
    assert (lab.home / "submitted").exists() and "slept" in output, output
    assert "Ray has been idle for 15s" in output
    assert "never idle" not in output and "cannot tell" not in output
