"""FSDP2: each process keeps some rows of every weight, and gathers a layer while it is in use."""

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from transformers import PreTrainedModel

from training.catalog.params import Precision
from training.engine.world import World


def layers_of(model: PreTrainedModel) -> list[nn.Module]:
    kinds = model._no_split_modules or ()
    return [module for module in model.modules() if type(module).__name__.removeprefix("FSDP") in kinds]


def shard(objective: nn.Module, model: PreTrainedModel, precision: Precision, world: World) -> None:
    """Moves the model to the device layer by layer, so that it need never fit there whole."""
    mesh = init_device_mesh(world.device.type, (world.size,))
    policy = MixedPrecisionPolicy(torch.bfloat16 if precision == "bf16" else None, reduce_dtype=torch.float32)
    for module in [*reversed(layers_of(model)), objective]:
        fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True)


def is_sharded(objective: nn.Module) -> bool:
    return isinstance(objective, FSDPModule)


def own_part(tensor: Tensor) -> Tensor:
    """It shares its memory with the tensor."""
    return tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor  # type: ignore[attr-defined]


def own_rows(weight: Tensor, world: World) -> range:
    """FSDP2 divides as torch.chunk does."""
    if not isinstance(weight, DTensor):
        return range(len(weight))
    each = -(-len(weight) // world.size)
    return range(len(weight))[world.rank * each : (world.rank + 1) * each]


def whole_weights(model: nn.Module, world: World) -> dict[str, Tensor]:
    """Every process calls this, and the leader gets them on the CPU. Tied weights stay tied."""
    named = model.state_dict(keep_vars=True)
    gathered = {}
    for key, weight in {id(weight): weight for weight in named.values()}.items():
        whole = weight.detach().full_tensor() if isinstance(weight, DTensor) else weight.detach()  # type: ignore[attr-defined]
        if world.is_leader:
            gathered[key] = whole.cpu()
    return {name: gathered[id(weight)] for name, weight in named.items()} if world.is_leader else {}
