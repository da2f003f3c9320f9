"""Whether the unwritten bytes that a kernel reads can reach its results.

Real kernels round their counts up to whole blocks or repeats, so they often compute on lanes that nothing wrote. That
is harmless if the results are the same whatever those lanes hold.
"""

import numpy as np

from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.launch_log import WRITE

_MOST_BYTES = 2**31  # of the tensors, for the two runs with values. Our choice


def may_be_excused(recording: Recording) -> bool:
    """A run that has another error, or that writes no result, shows nothing about its padding."""
    launch, accesses = recording.launch, recording.accesses
    if not (recording.log.padding_sites and launch.completed):
        return False
    if any(each.severity == "error" and each.rule != "unwritten_read" for each in recording.findings):
        return False
    outputs = [launch.buffers[name].index for name in recording.kernel.problem.outputs]
    writes_result = np.isin(accesses["buffer"][accesses["mode"] >= WRITE], outputs).any()
    return bool(writes_result) and sum(buffer.length for buffer in launch.buffers.values()) <= _MOST_BYTES


def have_same_results(one: Recording, other: Recording) -> bool:
    """Cores that were not chosen may go on with what is in the workspace, so then that counts as a result too."""
    has_all_cores = len(one.chosen_tasks) == one.tasks.total
    names = one.kernel.problem.outputs if has_all_cores else one.launch.buffers
    is_complete = one.launch.completed and other.launch.completed
    return is_complete and all(one.launch.data(name).tobytes() == other.launch.data(name).tobytes() for name in names)
