"""The behaviour that problems, chips and tilings share."""

import dataclasses
import html
import reprlib
from typing import Any, ClassVar, Self

from ascend_lab._util.arguments import one_of

_brief = reprlib.Repr()
_brief.maxtuple = 24
_brief.maxother = _brief.maxstring = 160


class Value:
    """Base of frozen dataclasses that can be copied with changes and shown in a notebook."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def as_dict(self) -> dict[str, Any]:
        """The fields that make this value what it is."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed, validated like a new value."""
        arguments = self.arguments()
        for name in changes:
            one_of(f"{type(self).__name__} field", name, arguments)
        return type(self)(**arguments | changes)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs. `_shorthand` has the arguments to derive again, such as sizes left as None."""
        return dict(self.as_dict(), **self.__dict__.get("_shorthand", {}))

    def _assign(self, **values: Any) -> None:
        """Sets fields during construction, which the frozen dataclass otherwise forbids."""
        self.__dict__.update(values)

    def _rows(self) -> list[tuple[str, object, str]]:
        """Name, value and remark of each row of the notebook's table."""
        return [(name, value, "") for name, value in self.as_dict().items()]

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th>"
            f"<td style='text-align:left'><code>{html.escape(_brief.repr(value))}</code></td>"
            f"<td style='text-align:left;opacity:.7'>{html.escape(remark)}</td></tr>"
            for name, value, remark in self._rows()
        )
        return f"<b>{type(self).__name__}</b><table>{rows}</table>"
