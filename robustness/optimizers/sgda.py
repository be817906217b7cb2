from robustness.optimizers.descent_ascent import ORDER, DescentAscent


class SGDA(DescentAscent):
    """Stochastic gradient descent ascent: x −= γgˣ and y = P(y + λgʸ)."""

    revision = 1
    traceable = True
    defaults = {"gamma": 0.01, "lambda": 0.01, "order": "simultaneous"}
    limits = {"order": ORDER}
