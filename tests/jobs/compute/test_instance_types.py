import pytest

from jobs.compute.actions import usable_instance_types
from jobs.compute.gpu_names import gpu_kind
from jobs.compute.models import InstanceType


@pytest.mark.parametrize(
    ("name", "mebibytes", "kind"),
    [
        ("NVIDIA H100 80GB HBM3", 81559, "h100.80g"),
        ("NVIDIA A100-SXM4-80GB", 81920, "a100.80g"),
        ("NVIDIA A100-PCIE-40GB", 40960, "a100.40g"),
        ("Tesla T4", 15360, "t4.15g"),
        ("NVIDIA GeForce RTX 3090", 24576, "rtx3090.24g"),
        ("GeForce GTX 1070 Ti", 8192, "gtx1070ti.8g"),
    ],
)
def test_gpu_kinds(name, mebibytes, kind):
    assert gpu_kind(name, mebibytes << 20) == kind


def test_sizes_are_powers_of_two_and_the_whole_node(site):
    gpus = [
        {"uuid": f"GPU-{n}", "name": "H100", "kind": "h100.80g", "memory_bytes": 80 << 30} for n in range(3)
    ]
    node = site.set_hardware(cpus=6, memory_bytes=12 << 30, gpus=gpus)
    assert [
        (size.name, size.cpus, size.memory_bytes >> 30) for size in usable_instance_types(node.cluster)
    ] == [
        *[("cpu.1", 1, 2), ("cpu.2", 2, 4), ("cpu.4", 4, 8), ("cpu.6", 6, 12)],
        *[("h100.80g.1", 2, 4), ("h100.80g.2", 4, 8), ("h100.80g.3", 6, 12)],
    ]


def test_a_size_that_no_longer_fits_is_not_offered(site):
    node = site.set_hardware(cpus=2)
    assert [size.name for size in usable_instance_types(node.cluster)] == ["cpu.1", "cpu.2"]


def test_an_admins_own_size_survives_a_restart(site):
    InstanceType.objects.filter(name="cpu.2").update(generated=False, memory_bytes=1)
    site.set_hardware()
    assert InstanceType.objects.get(name="cpu.2").memory_bytes == 1
