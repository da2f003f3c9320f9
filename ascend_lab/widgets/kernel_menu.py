"""The menu of the kernels that can compute the problem on the page."""

import contextlib

from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice
from ascend_lab.widgets.page import Actions, Gesture
from ascend_lab.widgets.state.controller import Controller

_STAND_IN = ""  # the value of the option that says that the chosen kernel is not the one on the page


def kernel_labels(controller: Controller) -> dict[KernelChoice, str]:
    """The registered kernels for the problem on the page, and then the user's decorated ones."""
    problem, session = controller.workspace.entry.problem, controller.session
    usual = session.on_default or session
    labels: dict[KernelChoice, str] = {DEFAULT_KERNEL: usual.kernel.planner.baseline_words}
    known: list[KernelChoice] = [*registry.kernel_names(problem), *controller.own_kernels]
    for kernel in known:
        with contextlib.suppress(ArgumentError):  # it is written for another kind of problem
            # Running a cell again makes another kernel of the same name.
            labels.setdefault(kernel, free_name(problem.using(kernel).kernel_name, labels.values()))
    return labels


class KernelMenu:
    """Its public properties are what the page shows."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.actions: Actions = {"kernel": self._choose}

    @property
    def options(self) -> dict[str, str]:
        labels = kernel_labels(self._controller)
        options = {label: label for label in labels.values()}
        if self._controller.kernel_refusal:
            options[_STAND_IN] = f"{labels[DEFAULT_KERNEL]}, for now"
        return options

    @property
    def chosen(self) -> str:
        controller = self._controller
        return _STAND_IN if controller.kernel_refusal else kernel_labels(controller)[controller.workspace.entry.kernel]

    def _choose(self, gesture: Gesture) -> None:
        kernels = {label: kernel for kernel, label in kernel_labels(self._controller).items()}
        if gesture.value in kernels:
            self._controller.choose_kernel(kernels[gesture.value])
        elif gesture.value != _STAND_IN:
            raise ArgumentError(f"This {self._controller.workspace.entry.problem.title} has no kernel {gesture.value}.")
