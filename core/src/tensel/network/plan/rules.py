"""The passes over a network, each with the rules that it tries on each kind of node."""

from tensel.network.functions import FUNCTIONS
from tensel.network.plan import joining, patterns, quotients, simplify
from tensel.network.plan.rewriting import Rules

_AFFINE = simplify.fold_affine, simplify.before_reshape

SIMPLIFYING: Rules = {
    **dict.fromkeys([*FUNCTIONS, "cast", "where"], (simplify.before_reshape,)),
    **dict.fromkeys(quotients.STEPS, (quotients.before_a_step, simplify.before_reshape)),
    "add": _AFFINE,
    "sub": _AFFINE,
    "mul": (patterns.gelu, patterns.layer_norm, *_AFFINE),
    "div": (patterns.gelu, patterns.layer_norm, quotients.of_a_scale, simplify.before_reshape),
    "log": (patterns.log_of_powers, simplify.before_reshape),
    "matmul": (patterns.attention,),
    "conv2d": (simplify.fold_pad,),
    "depthwise": (simplify.fold_pad,),
}

JOINING: Rules = {"conv2d": (joining.separable, joining.resized, joining.squeeze)}

MIXING: Rules = {"conv2d": (joining.mix,)}
"""For the layers that are still alone, unless matrix units will take them."""
