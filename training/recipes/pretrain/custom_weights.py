"""The weights that `custom_weights_path` starts a run from."""

from pathlib import Path

from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from training.engine import weights_files
from training.engine.console import UserError
from training.engine.pretrained import load_config, load_weights

PARAMETER = "custom_weights_path"
# Constants that older versions of transformers saved with the weights.
_CONSTANTS = (".attn.bias", ".attn.masked_bias", ".inv_freq")


def read_weights(origin: str, shown: str) -> dict[str, Tensor]:
    """`origin` is a file, a folder or a hub name, and `shown` what the user called it."""
    path = Path(origin)
    if not path.is_file():
        config = load_config(origin, PARAMETER)
        return load_weights(AutoModelForCausalLM, origin, config, PARAMETER).state_dict()
    return weights_files.read_file(path, f"{PARAMETER}: {shown}")[0]


def apply_weights(model: nn.Module, weights: dict[str, Tensor], shown: str, model_name: str) -> None:
    """All of them or none: a weight that stayed random would go unnoticed."""
    own = model.state_dict(keep_vars=True)
    given = {id(own[name]) for name in own.keys() & weights.keys()}  # one of two tied weights will do
    faults = [f"it lacks {name}" for name, weight in own.items() if id(weight) not in given]
    faults += [
        f"the model has no {name}" for name in weights if name not in own and not name.endswith(_CONSTANTS)
    ]
    faults += [
        f"its {name} is {list(weights[name].shape)}, not {list(weight.shape)}"
        for name, weight in own.items()
        if name in weights and weights[name].shape != weight.shape
    ]
    if faults:
        more = f", and {len(faults) - 1} more" if len(faults) > 1 else ""
        raise UserError(f"{PARAMETER}: {shown} does not fit the model {model_name}: {faults[0]}{more}.")
    model.load_state_dict(weights, strict=False)
