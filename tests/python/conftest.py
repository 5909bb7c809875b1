import pathlib

import pytest
import torch

import kiln.torch

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=GPU)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=GPU)])
def gpu(request):
    return request.param


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def mine_source():
    return pathlib.Path(__file__).parent / "inputs/mine.cpp"


@pytest.fixture(scope="session")
def mine(mine_source):
    return kiln.torch.load(mine_source)
