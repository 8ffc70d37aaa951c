"""--ray-join, for a job that is still queued."""

import pytest
from lab import public_folder, until

SCRIPT = "#!/bin/bash\n#SBATCH {}\necho joined $SRAY_NODES\n"


def queued_cluster(lab, options="--ray-cluster", body="sleep 600"):
    return lab.sbatch(f"--hold -w n1 {options}", body)


def submit(lab, line):
    """For a line of shell in which sbatch is not first."""
    return lab.job(lab.run(line.replace("sbatch", "sbatch --parsable")).stdout)


def dependency(job):
    return job.field("Dependency").replace("(unfulfilled)", "")


def waits_for(job, host):
    until(lambda: dependency(job) == f"after:{host.id}" or job.ended(), "the dependency")
    until(lambda: job.field("JobState") != "COMPLETING", "its nodes to be free")
    return job.field("JobState") == "PENDING"


def skip_requeue_delay(lab, job):
    """A node refuses a job in the second in which it ended the earlier run."""
    lab.on("login", f"scontrol update JobId={job.id} StartTime=now+2", check=True)


def test_it_waits_in_the_queue_and_then_joins(lab):
    host = queued_cluster(lab)
    job = lab.sbatch(f"--ray-join={host.id} -w n2", "env")
    until(lambda: job.field("Reason") == "Dependency", "Slurm to give the reason")
    lab.run(f"scontrol release {host.id}")
    output = job.succeed()
    assert f"added 1 node to the cluster of job {host.id}" in output
    assert "RESUBMITTED" not in output and job.field("Restarts") == "0"


def test_the_users_dependency_and_script_are_kept(lab):
    host, other = queued_cluster(lab), queued_cluster(lab)
    join, own = f"--ray-join={host.id}", f"afterok:{other.id}"
    ours, both = f"after:{host.id}", f"after:{host.id},{own}"
    lab.write("plain.sh", SCRIPT.format("-N1"))
    lab.write("joins.sh", SCRIPT.format(f"{join} -d {own}"))
    for line, wanted in {
        f"sbatch {join} plain.sh -d {own}": ours,
        f"sbatch {join}.0 --dependency= plain.sh": ours,
        f"SLURM_JOB_DEPENDENCY={own} sbatch {join} plain.sh": ours,
        f"SLURM_JOB_DEPENDENCY={own} sbatch joins.sh": both,
        f"sbatch -d {own} {join} -- plain.sh": both,
        f"sbatch {join} -d {other.id} plain.sh": f"{ours},afterany:{other.id}",
        f": | sbatch {join} -d {own} --wrap 'echo joined'": both,
        ": | sbatch joins.sh": both,
        "sbatch <joins.sh": both,
        f"sbatch {join} -d {own} -N1 : -N1 plain.sh": both,
        f"sbatch {join} -d '{own}?afterok:{host.id}' plain.sh": f"{own}?afterok:{host.id}",
        f"sbatch --hold plain.sh {join}": "(null)",
    }.items():
        job = submit(lab, line)
        assert dependency(job) == wanted, line
        assert "echo joined" in lab.run(f"scontrol write batch_script {job.id} -").stdout, line


def test_sbatch_reads_no_input_that_is_not_its_script(lab):
    host = queued_cluster(lab)
    lab.write("plain.sh", SCRIPT.format("-N1"))
    lab.write("lines", "one\ntwo\n")
    loop = f"while read -r x; do sbatch -Q -J $x --ray-join={host.id} plain.sh; done <lines"
    assert lab.run(f"{loop}; squeue -h -S i -n one,two -o %j").stdout == "one\ntwo\n"


@pytest.mark.slow
def test_srun_and_salloc_wait_too(lab):
    host, other = queued_cluster(lab), queued_cluster(lab)
    ask = "squeue -h -S j -n a,b,c -o %E"
    seen = lab.run(f"""
        srun -Q -J a -w n2 --ray-join={host.id} -d after:{other.id} echo ran >a 2>&1 &
        salloc -Q -J b -w n2 --ray-join={host.id} srun echo ran >b 2>&1 &
        salloc -Q -J c --ray-join={host.id} -d after:{other.id} true &
        until [ $({ask} | wc -l) = 3 ]; do sleep 0.2; done
        {ask}; scontrol release {host.id}; scancel {other.id}; wait; tail -qn1 a b
    """).stdout.replace("(unfulfilled)", "")
    ours, own = f"after:{host.id}", f"after:{other.id}"
    assert seen.split() == [f"{ours},{own}", ours, own, "ran", "ran"]


@pytest.mark.slow
def test_it_ends_if_the_other_job_is_cancelled(lab):
    host = queued_cluster(lab)
    job = lab.sbatch(f"--ray-join={host.id}", "true")
    assert waits_for(job, host)
    lab.run(f"scancel {host.id}")
    assert job.wait() == 125
    assert f"job {host.id} has ended (CANCELLED)" in job.output


def test_other_jobs_are_not_waited_for(lab):
    for message, other in {
        "Slurm knows no job": 99999,
        "belongs to bob": lab.sbatch("--hold --ray-cluster", "true", user="bob").id,
        "has no Ray cluster; start one": lab.hold("-N1", start=False).id,
    }.items():
        job = lab.sbatch(f"--ray-join={other}", "true")
        assert job.wait() == 125
        assert message in job.output


@pytest.mark.slow
def test_a_script_from_a_pipe_goes_back_to_the_queue(lab):
    host = queued_cluster(lab)
    lab.write("joins.sh", SCRIPT.format(f"--ray-join={host.id} -w n2"))
    jobs = [submit(lab, line) for line in ("cat joins.sh | sbatch", "sbatch <(cat joins.sh)")]
    for job in jobs:
        assert waits_for(job, host), job.output
        assert "so this job waits for it in the queue" in job.output
    lab.run(f"scancel {jobs[1].id}; scontrol release {host.id}")
    skip_requeue_delay(lab, jobs[0])
    assert "joined 2" in jobs[0].succeed()
    assert jobs[0].field("Restarts") == "1"


@pytest.mark.slow
def test_an_arrays_last_element_requeues_only_itself(lab):
    host = queued_cluster(lab)
    lab.write("joins.sh", SCRIPT.format(f"--ray-join={host.id} --array=1-2%1 -o element-%a"))
    array = submit(lab, "cat joins.sh | sbatch")
    last = lab.home / "element-2"
    until(lambda: last.exists() and "has not started yet" in last.read_text(), "it to be requeued")
    assert "so this job waits for it in the queue" in last.read_text()
    seen = lab.run(f"squeue -h -r -j {array.id} -o %E").stdout
    assert seen == f"after:{host.id}(unfulfilled)\n" * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "cause"),
    [("--no-requeue", "Slurm does not requeue it"), ("--ray-max-requeues=0", "has reached")],
)
def test_a_job_that_may_not_be_requeued_is_told_the_fix(lab, option, cause):
    host = queued_cluster(lab)
    lab.write("joins.sh", SCRIPT.format(f"--ray-join={host.id} {option}"))
    job = submit(lab, "cat joins.sh | sbatch")
    assert job.wait() == 125
    assert cause in job.output and f"--dependency=after:{host.id}" in job.output


@pytest.mark.slow
def test_a_step_does_not_requeue_its_job(lab):
    host = queued_cluster(lab)
    job = lab.sbatch("-N1", f"srun --ray-join={host.id} true; echo went on")
    assert "a step cannot be requeued" in job.succeed() and "went on" in job.output


@pytest.fixture
def prolog():
    """It keeps a job named host configuring, until the file `done` is beside it."""
    with public_folder() as folder:
        path = folder / "prolog"
        wait = f"until [ -e {folder}/done ]; do /bin/sleep 0.2; done"
        path.write_text(f'#!/bin/sh\n[ "$SLURM_JOB_NAME" != host ] || {wait}\n')
        path.chmod(0o755)
        yield path


@pytest.mark.slow
def test_it_waits_for_a_cluster_that_is_slow_to_appear(prolog, make_lab):
    lab = make_lab(CONF=f"PrologSlurmctld={prolog}")
    body = "until [ -e go ]; do sleep 0.2; done; srun --ray-cluster sleep 600"
    host = queued_cluster(lab, "-J host", body)

    def join(options=""):
        return lab.sbatch(f"--ray-join={host.id} -w n2 {options}", "echo joined")

    early, impatient = join(), join("--ray-start-timeout=1s")
    late = join("--hold")
    lab.run(f"sleep 1; scontrol release {host.id}")  # Slurm's times are in seconds
    early.wait_for(f"waiting for job {host.id}")
    assert impatient.wait() == 125
    assert "(CONFIGURING)" in impatient.output and "--ray-start-timeout" in impatient.output

    prolog.with_name("done").touch()
    until(lambda: host.field("JobState") == "RUNNING", "the prolog to end")
    lab.run(f"scontrol release {late.id}")
    late.wait_for(f"waiting for job {host.id}")
    lab.write("go", "")
    assert "joined" in early.succeed() and "joined" in late.succeed()
