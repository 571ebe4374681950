"""A model's parameters, and a rough estimate of the memory that one process needs to train it."""

from dataclasses import dataclass

# Weights, gradients and AdamW's two moments, all in fp32.
STATE_BYTES = 16
# Kept for the backward pass, for each token, layer and unit of width, in a 16-bit precision.
_ACTIVATION_BYTES = 50
_LOGIT_BYTES = 10
# The rest goes to CUDA's context, to buffers and to fragmentation.
USABLE_SHARE = 0.85


def padded(vocabulary: int) -> int:
    """A GPU multiplies by the output layer much faster if its size is a multiple of 64."""
    return -(-vocabulary // 64) * 64


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    block: int
    """Parameters in one layer."""
    outside: int
    """Those that are neither in a layer nor in the token embeddings."""
    tied: bool = False
    idle: int = 0
    """Those of a layer's experts that a token does not pass through."""

    def parameters(self, vocabulary: int) -> int:
        return self.layers * self.block + self.outside + vocabulary * self.width * (1 if self.tied else 2)

    def flops_per_token(self, vocabulary: int, length: int) -> int:
        """Forward and backward, counted as in the PaLM paper: recomputation is not useful work."""
        multiplied = self.layers * (self.block - self.idle) + vocabulary * self.width
        return 6 * multiplied + 12 * self.layers * self.width * length


@dataclass(frozen=True)
class Layout:
    sharded: bool
    recomputes: bool
    bytes_needed: int
    """With one sequence in a pass."""
    sequence_bytes: int


def choose_layout(
    size: Size,
    vocabulary: int,
    length: int,
    processes: int,
    memory_bytes: int | None,
    parallelism: str = "auto",
    activation_checkpointing: str = "auto",
) -> Layout:
    """The fastest that the two settings allow and that fits, else the smallest."""
    shardings = {"auto": [False, True], "ddp": [False], "fsdp": [True]}[parallelism]
    recomputings = {"auto": [False, True], "never": [False], "always": [True]}[activation_checkpointing]
    layouts = [
        _layout(size, vocabulary, length, processes, sharded and processes > 1, recomputes)
        for recomputes in recomputings
        for sharded in shardings
    ]
    fitting = (
        each for each in layouts if not memory_bytes or each.bytes_needed <= USABLE_SHARE * memory_bytes
    )
    return next(fitting, layouts[-1])


def _layout(
    size: Size, vocabulary: int, length: int, processes: int, sharded: bool, recomputes: bool
) -> Layout:
    parameters = size.parameters(vocabulary)
    if sharded:  # two layers and what lies outside them are whole at a time, with their gradients
        state = STATE_BYTES * parameters // processes + 6 * (parameters - (size.layers - 2) * size.block)
    else:  # with the 16-bit copy of the weights, and DDP's buckets
        state = (STATE_BYTES + 2 + 4 * (processes > 1)) * parameters
    per_width = 4 * size.layers + _ACTIVATION_BYTES if recomputes else _ACTIVATION_BYTES * size.layers
    sequence = length * size.width * per_width
    logits = _LOGIT_BYTES * min(length * vocabulary, 2**27)
    return Layout(sharded, recomputes, state + logits + sequence, sequence)
