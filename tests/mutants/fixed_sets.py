"""Set-ups on a fixed set, each as the arguments of a `Setup`. The last turns alone fit the default budget."""

_FIXED = {"source": {"fixed_set": True, "turns": "last"}}
FIXED_SETS = [
    ("builtin", "builtin", "warm", "clean", "fixed-set", _FIXED),
    ("python", "ref", "resumed", "dirty", "fixed-set", _FIXED),
    ("exec", "baseline", "cold", "clean", "fixed-set", _FIXED),
]
