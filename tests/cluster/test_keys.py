"""Where Slurm does not use munge, only the owner gets in, and a port's holder learns nothing."""

import pytest
from lab import check_clean, running_lab, until
from sites import has_slurm_24_11

# A hand-made caller. It prints whether the supervisor let it in, and what its own node gave it.
CALLER = r"""
    import hmac, socket, sys
    host, port, job, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]

    def dial():
        line = socket.create_connection((host, port))
        return line, *line.makefile("r").readline().split()[3:]

    def credential(line, nonce, role="caller"):
        ends = "from=%s:%d to=%s:%d" % (*line.getsockname(), *line.getpeername())
        statement = f"sray {role} job={job} nonce={nonce} {ends}"
        return hmac.new(key, statement.encode(), "sha256").hexdigest()

    line, nonce, key_id = dial()
    local = socket.socket(socket.AF_UNIX)
    local.connect(f"\0sray.{key_id}".ljust(108, "\0"))
    key = local.recv(100)
    proof = {
        "honest": lambda: credential(line, nonce),
        "other-role": lambda: credential(line, nonce, role="server"),
        "other-nonce": lambda: credential(line, "a" * 26),
        "other-connection": lambda: credential(dial()[0], nonce),
        "no-credential": lambda: "-",
    }[mode]()
    line.sendall(f"{'a' * 26} {proof}\n".encode())
    print("in" if line.recv(100) else "refused", key.decode())
"""

# Holds a job's first port, and passes everything on to the real one.
RELAY = r"""
    import contextlib, select, socket, sys
    server = socket.create_server(("", int(sys.argv[1])))
    print("listening", flush=True)
    while True:
        one, _ = server.accept()
        other = socket.create_connection(("n1", int(open("real-port").read())))
        with one, other, contextlib.suppress(ConnectionError):  # a caller hangs up on other ports
            while data := (source := select.select([one, other], [], [])[0][0]).recv(4096):
                print("read:", data, flush=True)
                (other if source is one else one).sendall(data)
"""


@pytest.fixture(scope="module")
def module_lab(prefix):
    with running_lab(prefix, AUTH="slurm" if has_slurm_24_11() else "none") as lab:
        assert not lab.on("n1", "pgrep munged").stdout
        lab.write("caller.py", CALLER)
        yield lab
        check_clean(lab)


def call(lab, job, mode, user="alice"):
    host, port = lab.status(job.id)["control"].split(":")
    line = f"srun -w n1 python3 caller.py {host} {port} {job.id} {mode}"
    return lab.run(line, user=user).stdout.split()


def test_only_the_owners_word_for_this_connection_counts(lab):
    job = lab.hold("--ray-cluster -w n1", start=False)
    assert call(lab, job, "honest")[0] == "in"
    for mode in "other-role", "other-nonce", "other-connection", "no-credential":
        assert call(lab, job, mode)[0] == "refused", mode
    assert call(lab, job, "honest", user="bob") == ["refused"]


@pytest.mark.parametrize(
    "way_in", ["sbatch --ray-cluster -o held --wrap", "srun --ray-cluster -o held sh -c"]
)
def test_the_key_is_in_no_command_line_log_or_commands_environment(lab, way_in):
    submit, _, rest = way_in.partition(" ")
    lab.run(f"rm -f held; {submit} -N2 {rest} 'env; echo holding; sleep 600' >/dev/null 2>&1 &")
    until(lambda: "holding" in lab.run("cat held", check=False).stdout, "the command")
    job = lab.job(lab.run("squeue -h -o %A").stdout)
    key = call(lab, job, "honest")[1]
    assert len(key) == 64
    shown = [lab.on(host, "ps -eww -o args").stdout for host in ("login", *lab.nodes)]
    logs = [path.read_text() for path in (*(lab.folder / "log").iterdir(), lab.home / "held")]
    assert not [text for text in shown + logs if key[12:] in text]


def test_one_who_relays_a_jobs_port_gets_neither_in_nor_anything_to_read(lab):
    first = lab.hold("--ray-cluster -w n1", start=False)
    port = int(lab.status(first.id)["control"].split(":")[1]) + 2 * 32  # that of the next but one
    lab.write("relay.py", RELAY)
    relay = lab.sbatch("-w n1", f"python3 relay.py {port}", user="bob")
    relay.wait_for("listening")
    job = lab.hold("--ray-cluster -w n1", start=False, before="echo ${SRAY_CONTROL#*:} >real-port")
    assert job.id == first.id + 2
    assert lab.status(job.id)["job"] == job.id
    through_it = f"SRAY_JOB={job.id} SRAY_CONTROL=198.18.0.2:{port} sray status"
    assert lab.run(through_it, check=False).returncode == 125
    heard = [line for line in relay.output.splitlines() if line.startswith("read:")]
    assert any("sray 1" in line for line in heard) and len(heard) > 1
    assert not any("{" in line for line in heard)
