"""Stands in for a node: runs a pod, as the API server has it, from the image's unpacked root."""

import base64
import json
import os
import shlex
from pathlib import Path

from control_plane import output_of, serving

IMAGE = Path(os.environ["CASTOR_IMAGE"])


def make_volume(plane, volume, folder, group):
    """With the owners and the modes that a kubelet gives."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chown(folder, 0, group)
    folder.chmod(0o2775)
    files, mode = {}, 0
    if source := volume.get("configMap"):
        data = plane.get("configmap", source["name"])["data"]
        files, mode = {k: v.encode() for k, v in data.items()}, source["defaultMode"]
    elif source := volume.get("secret"):
        data = plane.get("secret", source["secretName"])["data"]
        files, mode = {k: base64.b64decode(v) for k, v in data.items()}, source["defaultMode"]
    elif source := volume.get("persistentVolumeClaim"):
        plane.get("persistentvolumeclaim", source["claimName"])
    for name, content in files.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(mode)


def environment_of(pod, container):
    found = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    for variable in container.get("env", []):
        source = variable["valueFrom"]
        if "fieldRef" in source:
            value = pod["metadata"]["labels"][source["fieldRef"]["fieldPath"].split("'")[1]]
        else:
            kind, resource = source["resourceFieldRef"]["resource"].split(".")
            value = container["resources"][kind][resource]
        found[variable["name"]] = value
    return found


def command_of(pod, container, folder):
    """The root is read-only, and the mounts end with the process."""
    root, user = IMAGE / "root", pod["spec"]["securityContext"]
    entry = json.loads((IMAGE / "image.json").read_text())["OCIv1"]["config"]["Entrypoint"]
    words = container.get("command", entry) + container.get("args", [])
    for name, value in environment_of(pod, container).items():
        words = [word.replace(f"$({name})", value) for word in words]
    steps = [["mount", "--bind", "-o", "ro", root, root]]
    for mount in container["volumeMounts"]:
        target = root / mount["mountPath"].lstrip("/")
        target.mkdir(parents=True, exist_ok=True)
        access = "ro" if mount.get("readOnly") else "rw"
        steps.append(["mount", "--bind", "-o", access, folder / mount["name"], target])
    owner = f"--userspec={user['runAsUser']}:{user['runAsGroup']}"
    steps.append(["exec", "chroot", owner, root, *words])
    return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, s)) for s in steps)]


def run_pod(plane, pod, folder):
    """A context for the pod's one container, after those that come before it."""
    spec = pod["spec"]
    for volume in spec["volumes"]:
        make_volume(plane, volume, folder / volume["name"], spec["securityContext"]["fsGroup"])
    for container in spec["initContainers"]:
        output_of(*command_of(pod, container, folder), env=environment_of(pod, container))
    (container,) = spec["containers"]
    command = command_of(pod, container, folder)
    return serving(folder / "log", *command, env=environment_of(pod, container))
