"""A real API server, with etcd and the controllers that make pods, on loopback and with no node."""

import contextlib
import json
import os
import secrets
import subprocess
from pathlib import Path

from harness import free_ports, wait_until

TOOLS = Path(os.environ["KUBERNETES_TOOLS"]) / "bin"


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@contextlib.contextmanager
def serving(log, *command, **options):
    with open(log, "a") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class ControlPlane(contextlib.ExitStack):
    """Its tools get an environment of their own, so they never find the user's cluster."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.config = folder / "kubeconfig"
        self.environment = {"HOME": str(folder), "KUBECONFIG": str(self.config)}

    def run(self, tool, *arguments):
        return output_of(TOOLS / tool, *arguments, env=self.environment, timeout=300)

    def get(self, *what):
        return json.loads(self.run("kubectl", "get", *what, "--output=json"))

    def has(self, *what):
        command = [TOOLS / "kubectl", "get", *what]
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0

    def serve(self, tool, *flags):
        log = self.folder / f"{tool}.log"
        self.enter_context(serving(log, TOOLS / tool, *flags, env=self.environment))

    def write_config(self, port, token):
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(self.folder / "apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.touch(0o600)
        self.config.write_text(json.dumps(config))

    def start(self):
        folder, token = self.folder, secrets.token_hex()
        clients, peers, port = free_ports(3)
        etcd, etcd_peer = f"http://127.0.0.1:{clients}", f"http://127.0.0.1:{peers}"
        (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
        output_of("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
        self.write_config(port, token)
        self.serve(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={etcd_peer}",
            f"--initial-advertise-peer-urls={etcd_peer}",
            f"--initial-cluster=default={etcd_peer}",
        )
        self.serve(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--cert-dir={folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--service-account-issuer=https://issuer.invalid",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
        )
        wait_until(lambda: self.has("--raw=/readyz"), seconds=180)
        self.serve(
            "kube-controller-manager",
            f"--kubeconfig={self.config}",
            "--controllers=statefulset-controller,serviceaccount-controller",
            "--leader-elect=false",
            "--secure-port=0",
        )
        wait_until(lambda: self.has("serviceaccount", "default"), seconds=180)
        # From here on the server refuses a pod that could gain privileges.
        label = "pod-security.kubernetes.io/enforce=restricted"
        self.run("kubectl", "label", "namespace", "default", label)
