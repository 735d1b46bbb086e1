"""A feature's effect on each class's probability."""


class EffectDisplay:
    """A feature's effect on each class's probability."""
