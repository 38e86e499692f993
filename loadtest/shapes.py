"""Model shapes for timing, and the arithmetic that a request on one cannot avoid."""

from dataclasses import dataclass

CONV_TAPS = 4
ATTENTION_INTERVAL = 4  # In a hybrid, every fourth layer has attention.


@dataclass(frozen=True)
class Shape:
    """A Qwen3 model, or with `delta_heads` a Qwen3.5 hybrid. Its last layer has attention."""

    layers: int
    hidden: int
    width: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    delta_heads: int = 0
    delta_dim: int = 0
    delta_key_heads: int = 0  # 0 for as many as `delta_heads`.
    # A hybrid may have experts. Each is as wide as its MLP, which all tokens then share.
    experts: int = 0
    chosen: int = 0

    @property
    def delta_channels(self) -> int:
        """A token's queries, keys and values in a recurrent layer."""
        return (2 * (self.delta_key_heads or self.delta_heads) + self.delta_heads) * self.delta_dim

    @property
    def hybrid(self) -> bool:
        return self.delta_heads > 0

    def recurrent(self, layer: int) -> bool:
        return self.hybrid and (layer + 1) % ATTENTION_INTERVAL != 0

    def matrices(self, layer: int) -> dict[str, tuple[int, int]]:
        name = "mlp.shared_expert" if self.experts else "mlp"
        mlp = {
            f"{name}.gate_proj": (self.width, self.hidden),
            f"{name}.up_proj": (self.width, self.hidden),
            f"{name}.down_proj": (self.hidden, self.width),
        }
        if self.experts:
            mlp |= {"mlp.gate": (self.experts, self.hidden), f"{name}_gate": (1, self.hidden)}
        if self.recurrent(layer):
            inner = self.delta_heads * self.delta_dim
            return mlp | {
                "linear_attn.in_proj_qkv": (self.delta_channels, self.hidden),
                "linear_attn.in_proj_z": (inner, self.hidden),
                "linear_attn.in_proj_a": (self.delta_heads, self.hidden),
                "linear_attn.in_proj_b": (self.delta_heads, self.hidden),
                "linear_attn.out_proj": (self.hidden, inner),
            }
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        return mlp | {
            "self_attn.q_proj": (2 * queries if self.hybrid else queries, self.hidden),
            "self_attn.k_proj": (keys, self.hidden),
            "self_attn.v_proj": (keys, self.hidden),
            "self_attn.o_proj": (self.hidden, queries),
        }

    def weights(self, layer: int) -> int:
        """Those that one token uses."""
        routed = self.chosen * 3 * self.width * self.hidden
        return routed + sum(rows * columns for rows, columns in self.matrices(layer).values())

    def layer_weights(self) -> int:
        return sum(map(self.weights, range(self.layers)))

    def operations(self, state: int, questions: int, length: int, cached: bool) -> int:
        """Two per weight and token, plus attention's two products, less what nobody reads.

        The convolution and the delta rule are not counted.
        """
        state_rows = 0 if cached else state
        rows = state_rows + questions * length
        pairs = state_rows * (state + 1) // 2
        pairs += questions * (length * state + length * (length + 1) // 2)
        per_pair = 4 * self.heads * self.head_dim
        last = self.layers - 1
        total = sum(
            2 * self.weights(i) * rows + (0 if self.recurrent(i) else per_pair * pairs)
            for i in range(last)
        )
        # The last layer needs keys and values everywhere, and the rest only where it is read.
        key_weights = 2 * self.kv_heads * self.head_dim * self.hidden
        per_read = 2 * (self.weights(last) - key_weights) + per_pair * (state + length)
        return total + 2 * key_weights * rows + questions * per_read


SHAPES = {
    "qwen3-0.6b": Shape(28, 1024, 3072, 16, 8, 128, 151936),
    "qwen3.5-0.8b": Shape(24, 1024, 3584, 8, 2, 256, 248320, delta_heads=16, delta_dim=128),
    "qwen3.5-4b": Shape(32, 2560, 9216, 16, 4, 256, 248320, 32, 128, 16),
    "tiny": Shape(2, 64, 128, 4, 2, 32, 512),
    "tiny-hybrid": Shape(
        4, 64, 128, 2, 1, 256, 512, delta_heads=4, delta_dim=32, delta_key_heads=2
    ),
}
