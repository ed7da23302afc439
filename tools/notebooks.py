"""Runs notebooks in a fresh kernel. As a script, stores their outputs: `notebooks.py [NOTEBOOK ...]`."""

import base64
import hashlib
import io
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from forked_kernels import ForkedProvisioner
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image
from staleness import arithmetic

ROOT = Path(__file__).resolve().parents[1]
LARGE_FIGURE = 100_000  # characters of base64


def all_notebooks() -> list[Path]:
    return sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


def name_of(path: Path) -> str:
    """The name of a notebook or a page, less its number."""
    return re.sub(r"^\d+_", "", path.stem)


def notebook_named(name: str) -> Path:
    """The notebook with a name such as `tour`, or `1_models/evidence` where two chapters have one."""
    found = [p for p in all_notebooks() if name in (name_of(p), f"{p.parent.name}/{name_of(p)}")]
    if len(found) != 1:
        raise ValueError(f"{name!r} must name one notebook, but it names {[path.name for path in found]}")
    return found[0]


def address_of(path: Path) -> str:
    """The address of a notebook's page within the site."""
    return path.relative_to(ROOT / "nbs").with_suffix(".html").as_posix()


def offered(notebook: NotebookNode) -> set[str]:
    """The names of the files in nbs/downloads/ that the notebook links to."""
    return {name for cell in notebook.cells for name in re.findall(r"\.\./downloads/([\w.-]+)", cell.source)}


def execute(path: Path, keep_downloads: bool = False) -> NotebookNode:
    """Runs every cell as a reader without the benchmark files would, and returns the notebook."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as no_data:
        environment = os.environ | {"PPCNB_PROGRESS": "0", "PPCNB_DATA": no_data}
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
        environment.pop("MPLBACKEND", None)
        client = NotebookClient(
            notebook,
            timeout=900,
            startup_timeout=300,
            record_timing=False,
            coalesce_streams=True,
            shutdown_kernel="immediate",
        )
        if os.name == "posix":  # a socket in a private folder, so that no port is opened
            client.km = client.create_kernel_manager()
            client.km.transport, client.km.ip = "ipc", str(Path(no_data) / "kernel")
        if sys.platform == "linux":  # imports would otherwise take longer than most notebooks do
            manager = client.km
            manager.provisioner = ForkedProvisioner(
                kernel_id=path.stem, kernel_spec=manager.kernel_spec, parent=manager
            )
        client.execute(cwd=no_data, env=environment)
        for name in offered(notebook) if keep_downloads else ():
            shutil.copy(next(Path(no_data).rglob(name)), ROOT / "nbs" / "downloads")
    return notebook


def compact(png: str) -> str:
    """A large figure in 256 colours, which takes about a third of the space. Both are in base64."""
    if len(png) < LARGE_FIGURE:
        return png
    with Image.open(io.BytesIO(base64.b64decode(png))) as image:
        # The default method shifts the rarest colours two or three times as far.
        fewer = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
    fewer.save(data := io.BytesIO(), format="png", optimize=True)
    return base64.b64encode(data.getvalue()).decode()


def code_digest(notebook: NotebookNode) -> str:
    """Stored with the outputs, so that code edited since they were made is noticed."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return hashlib.sha256("\0".join(code).encode()).hexdigest()[:12]


def refresh(path: Path) -> None:
    """Stores fresh outputs, less what would change from run to run, and the files that the page offers."""
    notebook = execute(path, keep_downloads=True)
    notebook.metadata = {"kernelspec": {"display_name": "python3", "language": "python", "name": "python3"}}
    notebook.metadata["outputs_of"] = code_digest(notebook)
    notebook.metadata["arithmetic"] = arithmetic()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.execution_count = None
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = None
                if "image/png" in output.get("data", {}):
                    output.data["image/png"] = compact(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # as in the tests, so that sums are taken in the same order
    for notebook_path in [Path(name).resolve() for name in sys.argv[1:]] or all_notebooks():
        print(notebook_path.relative_to(ROOT), flush=True)
        refresh(notebook_path)
