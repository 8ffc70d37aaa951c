"""The closing line, `sray report` and --ray-report."""

import json
import os
import re
import shutil

import pytest
from lab import ACTIVATE, AGENT, result_in, until
from looking import SHAPE, fields_in, fields_in_manual, go_on, start_python, with_stand_in_for_nvml
from test_stack import RANKS

NAME = "<img src=x onerror=alert(1)>&amp;"

# One CPU and one GPU of the head work, for as long as the report needs to judge.
LOPSIDED = """
    import os, ray

    @ray.remote(label_selector={"sray/node": "n1"}, num_gpus=1)
    def spin():
        while not os.path.exists("go-on"):
            pass

    ray.init(logging_level="ERROR")
    print("under way")
    ray.get(spin.remote())
"""

SPILLS = """
    import os, time, ray

    ray.init(logging_level="ERROR")
    kept = [ray.put(b"x" * (40 << 20)) for _ in range(6)]
    print("under way")
    while not os.path.exists("go-on"):
        time.sleep(0.2)
    raise SystemExit(3)
"""

# With Debian's Python, which has selenium.
BROWSE = """
    import json, sys
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--window-size=1120,1300")
    options.add_argument("--no-sandbox")  # which containers do not allow; it visits only this page
    browser = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
    try:
        browser.get("file://" + sys.argv[1])
        browser.save_screenshot("report.png")
        found = browser.execute_script('''
            const all = selector => [...document.querySelectorAll(selector)];
            return {
                heading: document.querySelector("h1").textContent,
                foreign: all("img, script, link, iframe").length,
                fetched: performance.getEntriesByType("resource").length,
                plots: Object.fromEntries(all("figure").map(figure => [
                    figure.querySelector("b").textContent,
                    figure.querySelector("path.used").getBBox().height])),
                marks: all("figure:first-child path.mark").map(mark => mark.textContent),
                is_too_wide: document.documentElement.scrollWidth > innerWidth,
            }''')
        print("RESULT", json.dumps({**found, "complaints": browser.get_log("browser")}))
    finally:
        browser.quit()
"""


def report_of(lab, job):
    return json.loads(lab.run(f"sray report --json --job {job.id}").stdout)


def saved(lab, name):
    return json.loads((lab.home / name).read_text())


def lines_advised(report):
    return [line for advice in report["advice"] for line in advice["sbatch"]]


def kinds_of_events(report):
    return {(event["kind"], event["node"]) for event in report["events"]}


@pytest.mark.slow
def test_a_lopsided_job_is_told_what_stayed_idle_and_what_to_ask_for(lab):
    options = "-c8 --mem=7G -t 2:00:00 --ray-report=use-%j.json " + with_stand_in_for_nvml(lab)
    job = start_python(lab, LOPSIDED, options)

    def is_long_enough():
        report = report_of(lab, job)
        assert (report["outcome"], report["advice"]) == ("running", [])
        return report["seconds"] > 62 and None not in (
            node["cpus_idle"] for node in report["nodes"]
        )

    until(is_long_enough, "a minute of samples")
    go_on(job)
    (line,) = re.findall(r"^sray: usage .*", job.whole_output, re.M)
    report = saved(lab, f"use-{job.id}.json")
    print(line, json.dumps(report["advice"], indent=1))
    assert re.fullmatch(
        r"sray: usage of the allocation over 0:0\d:\d\d: CPUs \d+%, GPUs 40%, peak memory \d+%; "
        r"GPU 1 of n1, the CPUs and GPU 1 of n2 stayed idle",
        line,
    )
    head, worker = report["nodes"]
    assert (report["version"], report["job"], report["outcome"]) == (1, job.id, "completed")
    assert head["cpu_percent"] > worker["cpu_percent"] > 0
    assert (head["peak_cpus_reserved"], head["peak_gpus_reserved"]) == (1, 1)
    assert max(filter(None, report["series"]["cpus"])) == 16
    assert max(filter(None, report["series"]["gpus_used"])) == 1.6
    assert re.fullmatch(
        "--gpus-per-node=[a-z0-9:]*1 --ntasks-per-node=1 --cpus-per-task=[123] "
        "--mem=4G --time=0:10:00",
        " ".join(lines_advised(report)).replace("#SBATCH ", ""),
    )

    assert fields_in(report) == fields_in_manual("The report")

    advised = "\n".join(lines_advised(report))
    lab.sbatch(f"{SHAPE}\n{advised}", f"{ACTIVATE}; python program.py").succeed()


def has_spilled_an_object(report):
    """The first sample that sees a spill may see a file that Ray is still writing."""
    return (report["nodes"][0]["peak_spilled"] or 0) >= 40 << 20


def troubled_job(lab, report):
    """It spills, loses a node and fails."""
    options = f"-J '{NAME}' --gres=gpu:1 --ray-object-store=100M --ray-min-nodes=1"
    job = start_python(lab, SPILLS, f"{options} --ray-report={report}")
    until(lambda: has_spilled_an_object(report_of(lab, job)), "a sample of a whole spilled object")
    lab.kill("n2", AGENT, oldest=True)
    job.wait_for("going on with 1 node")
    until(lambda: report_of(lab, job)["series"]["nodes"][-1] == 1, "a sample of the one node")
    return job


def test_a_failed_job_has_its_report_with_its_events(lab):
    job = troubled_job(lab, "failed.HTML")
    lab.run("sray report -o so-far.html; sray report -o so-far.json; sray report >piped.html")
    text = lab.run("sray report 2>&1").stdout
    lab.write("go-on", "")
    assert job.wait() == 3

    report = saved(lab, "so-far.json")
    assert {("spill", "n1"), ("lost", "n2")} <= kinds_of_events(report) and report["name"] == NAME
    assert report["usage"]["gpu_percent"] is None and set(report["series"]["gpus_used"]) == {None}
    assert report["nodes"][0]["gpus"][0] == dict.fromkeys(
        ["percent", "idle", "memory", "peak_memory"]
    )
    assert 40 << 20 <= report["nodes"][0]["peak_spilled"] < 7 * (40 << 20)
    assert "GPUs unknown" in text and "n2 was lost" in text and "#SBATCH --mem=" in text
    for name in "so-far.html", "piped.html", "failed.HTML":
        page = (lab.home / name).read_text()
        assert page.startswith("<!DOCTYPE html>") and page.endswith("</html>\n")
        assert "n2 was lost" in page and "<img" not in page and not re.search('https?:|src="', page)
    assert "It failed." in page


@pytest.mark.slow
def test_the_page_in_a_real_browser(lab):
    """Set SRAY_TEST_SCREENSHOT to a path, to keep a picture of it."""
    job = troubled_job(lab, "page.html")
    lab.write("go-on", "")
    job.wait()
    lab.write("browse.py", BROWSE)
    page = result_in(lab.run("/usr/bin/python3 browse.py $PWD/page.html", timeout=900).stdout)
    if "SRAY_TEST_SCREENSHOT" in os.environ:
        shutil.copy(lab.home / "report.png", os.environ["SRAY_TEST_SCREENSHOT"])
    assert page["heading"] == f"Job {job.id}: {NAME}"
    assert (page["foreign"], page["fetched"], page["complaints"]) == (0, 0, [])
    drawn = {title: height > 0 for title, height in page["plots"].items()}
    assert drawn == {
        "CPUs": True,
        "GPUs": False,
        "Memory": True,
        "Nodes": True,
        "Spilled objects": True,
    }
    assert page["marks"] == ["n1 began to spill objects to disk", "n2 was lost"]
    assert not page["is_too_wide"]


@pytest.mark.slow
def test_a_job_that_times_out_leaves_its_report_and_its_stacks(lab):
    job = start_python(lab, RANKS, "-t 2 --ray-report=late.json --ray-usage=off")
    job.wait(timeout=400)
    assert job.field("JobState") == "TIMEOUT"
    assert saved(lab, "late.json")["outcome"] == "timeout" and "sray: usage" not in job.whole_output
    assert not any("--mem" in line for line in lines_advised(saved(lab, "late.json")))
    path = re.search(r"near its time limit; the stacks .* are in (\S+)", job.output)[1]
    assert path == f"{lab.home}/ray-{job.id}/stacks.txt"
    assert "load_batch" in lab.run(f"cat {path}").stdout


@pytest.mark.slow
def test_a_cancelled_job_and_each_of_its_runs_has_a_report(lab):
    job = lab.hold("--ray-cluster --requeue --open-mode=append --ray-report=run.json", start=False)
    lab.run(f"scontrol requeue {job.id}")
    until(lambda: job.field("JobState") == "PENDING", "the requeue")
    lab.on("login", f"scontrol update job={job.id} StartTime=now", check=True)
    until(lambda: job.output.count("holding") == 2, "the second run")
    job.release().succeed()
    assert [saved(lab, n)["outcome"] for n in ("run.json", "run-2.json")] == [
        "interrupted",
        "completed",
    ]
    assert "sray: usage" not in job.whole_output


def test_a_report_keeps_the_users_link_and_its_privacy(lab):
    lab.run("touch private.json; chmod 600 private.json; ln -s private.json latest.json")
    lab.sbatch("--ray-cluster --ray-report=latest.json", "true").succeed()
    assert saved(lab, "private.json")["outcome"] == "completed"
    assert (lab.home / "private.json").stat().st_mode & 0o777 == 0o600


def test_a_report_that_cannot_be_written_is_only_a_warning(lab):
    lab.run("mkdir gone")
    output = lab.sbatch("--ray-cluster --ray-report=gone/r.html", "rmdir gone").succeed()
    assert output.count(f"sray: warning: cannot write the report to {lab.home}/gone/r.html") == 1


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/r.html", "its folder does not exist"),
        ("/usr/r.html", "Permission denied"),
        ("folder.html", "it is a folder"),
        ("probe.py/r.json", "Not a directory"),
        ("n" * 300 + ".html", "File name too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_path_is_refused_before_the_command_runs(lab, path, cause):
    lab.run("mkdir -p folder.html")
    job = lab.sbatch(f"--ray-cluster --ray-report={path}", "echo it ran")
    assert job.wait() == 125
    assert f"{cause}; change --ray-report" in job.output and "it ran" not in job.output
    refused = lab.run(f"sray report -o {path}", check=False)
    assert refused.returncode == 2 and cause in refused.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sbatch --ray-cluster --ray-report probe.py", "needs a value, but got the file probe.py"),
        ("sbatch --ray-cluster --ray-report=probe.py --wrap true", ".html or .json"),
        ("sray report -o probe.py", ".html or .json"),
    ],
)
def test_a_file_of_another_kind_is_never_overwritten(lab, line, cause):
    done = lab.run(line, check=False)
    assert done.returncode != 0 and cause in done.stderr
