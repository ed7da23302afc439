"""Starts Jupyter kernels by forking a process that has imported the slow libraries. Linux only."""

import gc
import multiprocessing
import os
import sys
from typing import Any

from jupyter_client.provisioning import LocalProvisioner

# Neither ppcnb, which a notebook must import for itself, nor BoTorch, which changes GPyTorch's settings.
PRELOADED = [
    "ipykernel.kernelapp",
    "ipywidgets",
    "jinja2",
    "nbclient",
    "gpytorch",
    "numba",
    "pyro",
    "openpyxl",
    "seaborn",
    "sklearn.cluster",
    "sklearn.datasets",
    "torch._dynamo",
]


def serve(connection_file: str, cwd: str, environment: dict[str, str]) -> None:
    import matplotlib
    import pandas
    from ipykernel.kernelapp import IPKernelApp

    gc.freeze()  # or each collection would walk, and so copy, all that was preloaded
    os.setsid()  # the provisioner signals the kernel's whole group
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = [path for path in sys.path if path]
    matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    pandas.options.display.max_columns = 20  # its default in Jupyter; when preloaded it saw a terminal
    IPKernelApp.launch_instance(["-f", connection_file, "--log-level=ERROR"], parent_handle=os.getppid())


class Kernel:
    """As much of `subprocess.Popen` as a provisioner uses."""

    stdin = stdout = stderr = None

    def __init__(self, *arguments: Any) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._process = context.Process(target=serve, args=arguments)
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> int | None:
        self._process.join()
        return self.poll()

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)


class ForkedProvisioner(LocalProvisioner):
    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        self.process = Kernel(cmd[cmd.index("-f") + 1], str(options["cwd"]), options["env"])
        self.pid = self.pgid = self.process.pid
        return self.connection_info
