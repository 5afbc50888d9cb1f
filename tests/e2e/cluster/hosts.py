"""A cluster with each role on a host of its own: a network namespace, joined to one bridge.

All of it lies inside one user namespace, so it needs no privilege, reaches no real network, and
goes when the tests do.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from harness import Cluster, castor, spawn

PORT = 7700
HOSTS = ["party0", "party1", "dealer", "client"]
# One daemon for each kind of address. The name's first address is one where nothing listens.
ADDRESSES = {"party0": "party0.example", "party1": "192.0.2.2", "dealer": "[2001:db8::3]"}
HOSTS_FILE = "2001:db8::1 party0.example\n192.0.2.1 party0.example\n"
FLAGS = {"party0": ["--listen", f"0.0.0.0:{PORT}"]}
ENVIRONMENT = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}


class Namespace:
    """Lasts as long as a process that waits for the end of its input."""

    def __init__(self, *command):
        self.holder = subprocess.Popen(
            [*command, "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        answer = self.holder.stdout.readline()
        if answer != "ready\n":
            self.close()
            raise OSError(answer.strip())
        self.prefix = ["nsenter", f"--target={self.holder.pid}", "--preserve-credentials"]
        self.prefix += ["--user", "--net", "--mount", f"--wd={Path.cwd()}"]

    def shell(self, *lines):
        command = [*self.prefix, "sh", "-ec", "\n".join(lines)]
        done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=60)
        if done.returncode:
            raise OSError(done.stderr.strip())

    def sent_bytes(self):
        """Over TCP or not."""
        rows = Path(f"/proc/{self.holder.pid}/net/dev").read_text().splitlines()
        return next(int(row.split()[9]) for row in rows if "eth0:" in row)

    def close(self):
        self.holder.communicate()


class HostedCluster(Cluster):
    def __init__(self, folder, more_hosts=()):
        self.folder = Path(folder)
        self.file = self.folder / "cluster.ini"
        self.roles = list(ADDRESSES)
        self.names = [*HOSTS, *more_hosts]
        self.daemons = {}
        self.flags = self.flags_of("admin")
        castor("init", folder, *(f"--{self.kind(r)}={ADDRESSES[r]}:{PORT}" for r in self.roles))
        (self.folder / "hosts").write_text(HOSTS_FILE)
        with contextlib.ExitStack() as made:
            try:
                self.hub = self.keep(made, "unshare", "--map-root-user")
                self.hub.shell("ip link add name hub up type bridge")
                self.hosts = {name: self.add_host(made, name) for name in self.names}
            except OSError as problem:
                pytest.skip(f"network namespaces cannot be made here: {problem}")
            self.namespaces = made.pop_all()

    @staticmethod
    def keep(made, *command):
        return made.enter_context(contextlib.closing(Namespace(*command, "--net", "--mount")))

    def add_host(self, made, name):
        host = self.keep(made, *self.hub.prefix, "unshare")
        number = self.names.index(name) + 1
        self.hub.shell(
            f"ip link add name {name} type veth peer name eth0 netns {host.holder.pid}",
            f"ip link set {name} master hub up",
        )
        host.shell(
            f"mount --bind '{self.folder}/hosts' /etc/hosts",
            f"ip address add 192.0.2.{number}/24 dev eth0",
            f"ip address add 2001:db8::{number}/64 dev eth0 nodad",
            "ip link set lo up",
            "ip link set eth0 up",
        )
        return host

    def launch(self, role, *flags, **options):
        prefix = self.hosts[role].prefix
        super().launch(role, *FLAGS.get(role, []), *flags, prefix=prefix, **options)

    def begin(self, *arguments):
        """Start a command as the admin, on the client's host."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return spawn(*arguments, *self.flags, prefix=self.hosts["client"].prefix, **pipes)

    def castor(self, *arguments, status=0):
        command = self.begin(*arguments)
        out, errors = command.communicate(timeout=120)
        assert status in (None, command.returncode), errors
        return subprocess.CompletedProcess(command.args, command.returncode, out, errors)

    def cut_off(self, name):
        """Its packets vanish, and no one is told."""
        self.hub.shell(f"ip link set {name} nomaster")

    def separate(self, *names):
        """These cannot reach each other, but can reach the rest."""
        self.hub.shell(*(f"bridge link set dev {name} isolated on" for name in names))

    def heal(self):
        self.hub.shell(*(f"ip link set {n} nomaster; ip link set {n} master hub" for n in HOSTS))

    def __exit__(self, *failure):
        with self.namespaces:
            super().__exit__(*failure)
