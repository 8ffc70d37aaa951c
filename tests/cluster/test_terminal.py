"""Interactive use: the terminal, Ctrl-C and Ctrl-Z behave as they do without sray."""

import pytest
from lab import ACTIVATE, until
from terminal import Terminal

COUNT = """python -c 'import ray; ray.init(); print("\\nnodes:", len(ray.nodes()))'"""


@pytest.fixture
def terminal(lab):
    terminal = Terminal(lab)
    yield terminal
    terminal.close()


def try_job_control(lab, terminal):
    terminal.type("sh -c 'echo asleep; exec sleep 600'")
    terminal.expect("asleep")
    terminal.press("C-z")
    terminal.expect("[1]+  Stopped")
    terminal.type("fg")
    # The shell names the job before it gives it the terminal.
    until(lambda: "S+" in lab.on("n1", "ps -C sleep -o stat=").stdout, "the job to go on")
    terminal.press("C-c")
    terminal.type("echo status $?")
    terminal.expect("status 130")


def test_salloc_gives_a_shell_on_the_head(lab, terminal):
    terminal.type("salloc -N2 --ray-cluster")
    terminal.expect("salloc: Granted")
    terminal.type('echo "on $(hostname) of $SRAY_NODES"')
    terminal.expect("on n1 of 2")

    # A start that fails leaves the shell, and can be tried again.
    terminal.type("sray start; echo first try $?")
    terminal.expect("first try 125")
    assert "python3 has no Ray" in terminal.screen
    terminal.type(f"{ACTIVATE}; {COUNT}")
    terminal.expect("nodes: 2")

    try_job_control(lab, terminal)
    terminal.type("echo steps on $(srun hostname | sort); echo still $(sray status | grep State)")
    terminal.expect("steps on n1 n2")
    terminal.expect("still State ready")
    terminal.type("exit 4")
    terminal.expect("salloc: Relinquishing")
    terminal.type("echo left with $?")
    terminal.expect("left with 4")


def test_srun_pty(lab, terminal):
    terminal.type("srun -N2 --ray-cluster --pty bash --norc; echo left with $?")
    terminal.type('echo "on $(hostname) of $SRAY_NODES, $(stty size)"')
    terminal.expect("on n1 of 2, 500 200")
    try_job_control(lab, terminal)
    terminal.expect("status 130\nprompt>")  # a Ctrl-D that comes before the prompt is lost
    terminal.press("C-d")
    terminal.expect("left with 0")


@pytest.mark.slow
def test_sray_run_outside_slurm_can_be_suspended_and_interrupted(lab, terminal):
    script = """
        trap 'echo; echo interrupted $((++n))' INT
        echo armed
        while [ -z "$n" ]; do sleep 0.1; done
        sleep 1
        exit 9
    """
    lab.write("handler.sh", script)
    terminal.type("sray run bash handler.sh")
    terminal.expect("armed")
    terminal.press("C-z")
    terminal.expect("[1]+  Stopped")
    terminal.type("fg; echo left with $?")
    terminal.expect("sray run")
    terminal.press("C-c")
    terminal.expect("left with 9")
    assert "interrupted 1" in terminal.screen and "interrupted 2" not in terminal.screen


@pytest.mark.slow
def test_exec_gives_a_shell_and_ctrl_c_ends_a_standing_cluster(lab, terminal):
    terminal.type(f"{ACTIVATE}; srun -N2 --ray-workers; echo left")
    terminal.expect("sray: serving until stopped")
    terminal.press("C-z")
    terminal.type("bg; sray exec --job $(squeue -h -o %A) bash --norc; echo back")
    terminal.type('echo "on $(hostname) $(tty | cut -c1-8)"; exit')
    terminal.expect("on n1 /dev/pts")
    terminal.expect("back")
    terminal.type("fg; echo over")
    terminal.expect("srun -N2")
    terminal.press("C-c")
    terminal.expect("^Csrun: interrupt")
    terminal.press("C-c")
    terminal.press("C-c")
    terminal.type("echo prompt again")
    terminal.expect("prompt again")
