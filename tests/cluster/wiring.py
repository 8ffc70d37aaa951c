"""More networks for the throwaway Slurm, and faults in them."""

import shlex
import subprocess

# A veth always claims 10 Gb/s, but a bridge claims the speed of its fastest port, and a tap
# device, while it is held open, whatever it is told.
HOLD_FAST_TAP = """
import ctypes, fcntl, os, signal, socket, struct
tap = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tap, 0x400454CA, struct.pack("16sH22x", b"tap", 0x1002))  # TUNSETIFF
settings = ctypes.create_string_buffer(struct.pack("I8xHB29x", 2, 40000, 1))  # ETHTOOL_SSET
fcntl.ioctl(socket.socket(), 0x8946, struct.pack("16sP16x", b"tap", ctypes.addressof(settings)))
if os.fork() == 0:
    os.closerange(0, 3)
    signal.pause()
"""


def add_network(lab, name, prefix):
    """Gives node i the interface `name`, with the address PREFIX.i, on a switch of its own."""

    def pid(host):
        return (lab.folder / f"run/{host}.pid").read_text().strip()

    lab.on("login", f"ip link add {name} type bridge && ip link set {name} up", check=True)
    for number, node in enumerate(lab.nodes, 1):
        port = f"{name}-{node}"
        cable = f"{port} netns {pid('login')} type veth peer name {name} netns {pid(node)}"
        subprocess.run(["ip", "link", "add", *cable.split()], check=True)
        lab.on("login", f"ip link set {port} master {name} up", check=True)
        address = f"ip addr add {prefix}.{number}/24 dev {name}"
        lab.on(node, f"{address} && ip link set {name} up", check=True)


def add_fast_network(lab, name, prefix):
    """As add_network, but it claims 40 Gb/s."""
    add_network(lab, "wire", prefix)
    for number, node in enumerate(lab.nodes, 1):
        script = f"""
            set -e
            /usr/bin/python3 -c {shlex.quote(HOLD_FAST_TAP)}
            ip addr flush dev wire
            ip link add {name} type bridge
            for port in wire tap; do ip link set dev $port master {name} up; done
            ip addr add {prefix}.{number}/24 dev {name}
            ip link set {name} up
            until ip link show {name} | grep -q 'state UP'; do sleep 0.1; done
        """
        lab.on(node, script, check=True)


def unplug(lab, name, node):
    """Cuts a node off at the switch, so that its own link still looks up."""
    lab.on("login", f"ip link set {name}-{node} nomaster", check=True)


def drop(lab, node, packets):
    """Makes a node's firewall drop the incoming `packets`, which are an nftables match."""
    chain = f"chain input {{ type filter hook input priority 0; {packets} drop; }}"
    lab.on(node, f"nft 'table ip test {{ {chain}; }}'", check=True)


def drop_calls(lab, node, caller):
    """A one-way block: the node can still call the address `caller`."""
    drop(lab, node, f"ip saddr {caller} tcp flags & (syn | ack) == syn")


def throttle(lab, name, node):
    """Lets a node send only 8 Mb/s."""
    lab.on(node, f"tc qdisc add dev {name} root tbf rate 8mbit burst 32k latency 50ms", check=True)
