import os
import pathlib
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_two_ranks_with_one_cold_cache(tmp_path):
    script = pathlib.Path(__file__).parent / "inputs/ranks.py"
    environment = {
        **os.environ,
        "KILN_CACHE_DIR": str(tmp_path / "cache"),
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": os.pathsep.join([str(script.parents[1]), *sys.path]),
    }
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    output = subprocess.check_output([*torchrun, script], env=environment, text=True, timeout=900)
    assert output.count("finished") == 2
    subprocess.run([sys.executable, "-m", "kiln", "cache", "verify"], env=environment, check=True)
