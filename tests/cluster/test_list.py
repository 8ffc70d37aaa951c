"""Finding clusters without their ids: `sray list`, a job's name, and the only one."""

import json

import pytest
from elastic import SMALL
from lab import until


def listed(lab, user="alice"):
    return json.loads(lab.run("sray list --json", user).stdout)


def hold(lab, options, user="alice"):
    return lab.hold(options, start=False, user=user)


def test_only_the_users_own_clusters_are_listed(lab):
    assert listed(lab) == [] and "no running cluster" in lab.run("sray list").stdout
    large = hold(lab, "--ray-cluster -J large -N2 -c2 --gpus-per-node=1 --mem=1G -t 2-0")
    endless = hold(lab, f"{SMALL} -J endless")
    hold(lab, f"--ray-join={endless.id} --mem=1G")
    hold(lab, "--mem=100M")
    lab.sbatch(f"{SMALL} --hold", "true")
    bobs = hold(lab, SMALL, "bob")

    first, second = listed(lab)
    assert 47 * 3600 < first.pop("seconds_left") <= 48 * 3600
    size = {"node_count": 2, "cpus": 4, "gpus": 2, "memory": 2 << 30}
    assert first == {"job": large.id, "step": None, "name": "large", "state": "waiting", **size}
    assert (second["job"], second["node_count"], second["seconds_left"]) == (endless.id, 2, None)
    assert [cluster["job"] for cluster in listed(lab, "bob")] == [bobs.id]

    done = lab.run("sray list")
    _, first, second = map(str.split, done.stdout.splitlines())
    assert first[:7] == [str(large.id), "waiting", "2", "4", "2", "2.0", "GiB"]
    assert first[7].startswith("1-23:5") and second[-2:] == ["unlimited", "endless"]
    assert done.stderr == ""


@pytest.mark.slow
def test_steps_and_an_arrays_elements_are_clusters_of_their_own(lab):
    step = "srun --overlap -N1 -n1 -w n2 --ray-cluster sleep 600"
    steps = lab.sbatch("-N2 --mem=1G", f"{step} & {step}")
    lab.sbatch(f"{SMALL} --array=1-2", "sleep 600")
    until(lambda: len(listed(lab)) == 4, "the clusters")
    found = [(cluster["job"], cluster["step"]) for cluster in listed(lab)]
    assert sorted(found[:2]) == [(steps.id, 0), (steps.id, 1)] and found[2][0] != found[3][0]
    assert f"\n{steps.id}.1 " in lab.run("sray list").stdout


def test_a_name_stays_text(lab):
    name = "a|b $(touch planted) \x1b[2J\u00e9"
    lab.write("odd-name", name)
    job = lab.submit(f'{SMALL} -J "$(cat odd-name)" --wrap "sleep 600"')
    assert until(lambda: listed(lab), "the cluster")[0]["name"] == name
    assert lab.run("sray list").stdout.endswith(name.replace("\x1b", "?") + "\n")
    assert lab.status('"$(cat odd-name)"')["job"] == job.id
    assert not (lab.home / "planted").exists()


def test_a_name_or_nothing_finds_the_only_such_cluster(lab):
    def refusal(words):
        done = lab.run(f"sray {words}", check=False)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr

    assert "you have no running cluster" in refusal("status")
    hold(lab, "-J train --mem=100M")
    train = hold(lab, f"{SMALL} -J train")
    assert json.loads(lab.run("sray status --json").stdout)["job"] == train.id
    for words in "stop", "drain n2", "scale --max 1":
        assert "needs --job" in refusal(words)

    tune = hold(lab, f"{SMALL} -J tune")
    assert f"{train.id} (train), {tune.id} (tune)" in refusal("env")
    assert [lab.status(name)["job"] for name in ("train", "tune")] == [train.id, tune.id]
    assert "no running cluster named 'trian'" in refusal("status --job trian")
    assert "n1" in lab.run("sray doctor --job tune", check=False).stdout

    twin = hold(lab, f"{SMALL} -J tune")
    assert f"{tune.id} (tune), {twin.id} (tune)" in refusal("stop --job tune")
    lab.run("sray stop --job train")
    assert train.wait() == 0 and not tune.ended()


def test_many_jobs_cost_the_controller_no_more_than_one(lab):
    for command in "scontrol", "squeue":
        lab.write(f"noting/{command}", f'#!/bin/sh\necho >>~/asked; exec /usr/bin/{command} "$@"')

    def count_questions():
        lab.run("rm -f asked; PATH=~/noting:$PATH sray list")
        return len((lab.home / "asked").read_text())

    hold(lab, SMALL)
    for_one = count_questions()
    lab.sbatch("--array=1-20 --mem=100M", "sleep 600")
    until(lambda: lab.run("squeue -h -t running").stdout.count("\n") == 21, "the array")
    assert count_questions() == for_one


@pytest.mark.slow
def test_exec_on_a_chosen_node(lab):
    job = lab.hold(f"{SMALL} -w n1")
    joined = hold(lab, f"--ray-join={job.id} -w n2 --mem=1G --gpus=1")
    look = "sh -c 'echo $(hostname) $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $(cat)'"
    assert lab.run(f"echo in | sray exec --node n2 {look}").stdout == f"n2 {joined.id} 0 in\n"
    assert lab.run("sray exec -n n1 hostname").stdout == "n1\n"
    for words, problem in {"--node n9": "has no node n9", "--node n2 --all": "not both"}.items():
        refused = lab.run(f"sray exec {words} true", check=False)
        assert refused.returncode == 2 and problem in refused.stderr
