"""Finds data that are not ours to ship, in folders that environment variables name."""

import hashlib
import os
from pathlib import Path


def data_file(variable: str, name: str, sha256: str = "") -> Path:
    """The file `name` in the folder that `variable` names. Its checksum must start with `sha256`."""
    path = Path(os.environ.get(variable, "")).expanduser() / name
    if variable not in os.environ or not path.is_file():
        raise ValueError(f"This study needs {name}. Set {variable} to the folder that holds it.")
    if not hashlib.sha256(path.read_bytes()).hexdigest().startswith(sha256):
        raise ValueError(f"{path} is not the published file: its checksum differs.")
    return path
