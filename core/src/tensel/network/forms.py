"""A task as the call of an op, for those who plan it without tensors."""

from collections.abc import Sequence

from tensel.compile.recipe import as_fragments
from tensel.model import TensorDescriptor
from tensel.network.plan.schedule import Task
from tensel.ops.eager.form import CallForm


def form_of(task: Task, given: Sequence[TensorDescriptor | None] = ()) -> CallForm:
    """With a descriptor for each of its `places`."""
    fused = (as_fragments(task.code), [*task.tensors], [*task.scalars]) if task.code else None
    return CallForm(task.op, task.parameters, given, len(task.operands), fused, "", True, False)
