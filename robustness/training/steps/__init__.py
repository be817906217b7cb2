"""The ways to run a pack's step. Nothing outside this folder knows which one runs, or how.

contract     what a pack hands over, and what each way must offer
choice       picks one, and falls back to a simpler one
comparison   holds it to the plain step
plain, recorded, compiled/, cuda_graph

To add a way, subclass `Step`, and list the class in `choice.STEPS` and its name in
`Resources.step`. The comparison, the fallback and `doctor` then cover it, as benchmarks/steps.py
shows for `torch.compile`.
"""
