"""The size and length of a run of a preset, and whether it fits its instance."""

from dataclasses import dataclass

from jobs.compute.models import InstanceType
from runyard.units import format_bytes
from training.catalog.durations import parse_duration
from training.catalog.presets import preset_named
from training.catalog.pretrain import PretrainParams
from training.catalog.sizes import USABLE_SHARE, choose_layout, padded

# The server loads no tokenizer. One that is not here counts as GPT-2's.
_VOCABULARIES = {"EleutherAI/gpt-neox-20b": 50277, "meta-llama/Meta-Llama-3": 128256, "": 50257}
# What torch and transformers take of main memory by themselves.
_LIBRARY_BYTES = 500 << 20


@dataclass(frozen=True)
class Estimate:
    parameters: int
    steps: int | None
    """None for epochs, which take the data to count."""
    batch_size: int
    sequence_length: int
    processes: int
    parallelism: str
    activation_checkpointing: bool
    device: str
    memory_bytes: int
    """For each process, with one sequence in a pass."""
    available_bytes: int
    fits: bool


def estimate(params: PretrainParams, instance: InstanceType, replicas: int, each: int) -> Estimate | None:
    """None unless the model is a preset. `each` is the processes of a replica."""
    if not (preset := preset_named(params.model)):
        return None
    vocabulary = preset.vocabulary
    if params.tokenizer:
        vocabulary = padded(
            next(size for name, size in _VOCABULARIES.items() if params.tokenizer.startswith(name))
        )
    length, batch_size, processes = params.sequence_length(), params.global_batch_size(), replicas * each
    parameters, steps = preset.size.parameters(vocabulary), None
    duration = parse_duration(params.duration(parameters))
    if duration.unit != "ep":
        steps = duration.steps(batch_size, length, int) if params.max_steps != 0 else 0
    gpu_memory = instance.gpu_memory_bytes if instance.gpus else None
    parallelism = params.parallelism_in(params.precision)
    layout = choose_layout(
        preset.size, vocabulary, length, processes, gpu_memory, parallelism, params.activation_checkpointing
    )
    available = instance.memory_bytes // each if gpu_memory is None else gpu_memory
    needed = layout.bytes_needed + (0 if instance.gpus else _LIBRARY_BYTES)
    return Estimate(
        *(parameters, steps, batch_size, length, processes),
        parallelism="fsdp" if layout.sharded else "ddp",
        activation_checkpointing=layout.recomputes,
        device="GPU" if instance.gpus else "CPU",
        memory_bytes=needed,
        available_bytes=available,
        fits=not available or needed <= USABLE_SHARE * available,
    )


def warnings_of(expected: Estimate, instance: InstanceType, each: int) -> list[str]:
    warnings = []
    if not expected.fits:
        holder = "GPU" if instance.gpus else "process"
        warnings.append(
            f"It will not fit: each {holder} needs about {format_bytes(expected.memory_bytes)}, "
            f"and {instance} can spare {format_bytes(USABLE_SHARE * expected.available_bytes)}. "
            f"Take {'more GPUs' if instance.gpus else 'GPUs'}, a smaller model or shorter sequences."
        )
    if instance.gpus and (building := 4 * expected.parameters * each) > instance.memory_bytes > 0:
        warnings.append(
            f"Each process builds the whole model before it moves to the GPU. "
            f"That takes {format_bytes(building)} of main memory, "
            f"and {instance} has {format_bytes(instance.memory_bytes)}."
        )
    if expected.batch_size < expected.processes:
        warnings.append(
            f"A batch of {expected.batch_size} leaves some of {expected.processes} processes idle."
        )
    return warnings
