from fixtures import _in_own_folder, cluster  # noqa: F401
