"""Model shapes for timing, and the arithmetic that a request on one cannot avoid."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """A Qwen3 model."""

    layers: int
    hidden: int
    width: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int

    def matrices(self) -> dict[str, tuple[int, int]]:
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        return {
            "self_attn.q_proj": (queries, self.hidden),
            "self_attn.k_proj": (keys, self.hidden),
            "self_attn.v_proj": (keys, self.hidden),
            "self_attn.o_proj": (self.hidden, queries),
            "mlp.gate_proj": (self.width, self.hidden),
            "mlp.up_proj": (self.width, self.hidden),
            "mlp.down_proj": (self.hidden, self.width),
        }

    def weights_per_layer(self) -> int:
        return sum(rows * columns for rows, columns in self.matrices().values())

    def operations(self, state: int, questions: int, length: int, cached: bool) -> int:
        """Two per weight and token, plus attention's two products, less what nobody reads."""
        state_rows = 0 if cached else state
        rows = state_rows + questions * length
        pairs = state_rows * (state + 1) // 2
        pairs += questions * (length * state + length * (length + 1) // 2)
        per_pair = 4 * self.heads * self.head_dim
        full_layer = 2 * self.weights_per_layer() * rows + per_pair * pairs
        # The last layer needs keys and values everywhere, and the rest only where it is read.
        key_weights = 2 * self.kv_heads * self.head_dim * self.hidden
        last_layer = 2 * key_weights * rows + questions * (
            2 * (self.weights_per_layer() - key_weights) + per_pair * (state + length)
        )
        return (self.layers - 1) * full_layer + last_layer


SHAPES = {
    "qwen3-0.6b": Shape(28, 1024, 3072, 16, 8, 128, 151936),
    "tiny": Shape(2, 64, 128, 4, 2, 32, 512),
}
