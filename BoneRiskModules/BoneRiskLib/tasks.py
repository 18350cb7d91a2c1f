"""What a form's Apply button can do, declared once for the form to build itself from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slicer.i18n import tr as _

from bonerisk.settings import Setting, Settings, describe
from bonerisk.study.settings import StudySettings

NEEDS_MODEL = {"model": _("Choose a model file, or train one.")}
# These choose among the files of a DICOM folder or judge a model on labels, so they mean nothing for a node.
_OF_COHORTS = ("series", "reference_series", "fill_gaps", "classes", "prevalence")


@dataclass(frozen=True, kw_only=True)
class Task:
    """One entry of a form's task list.

    Attributes
    ----------
    title, method
        What the list shows, and the logic's method. Scenes store the method's name.
    inputs
        The widgets that it shows, the main input first. The method gets their values under their names.
    required
        For each input that must not be empty, what to tell the user.
    records, main, hidden
        Its settings. Those named in `main` are in view, those in `hidden` absent, and the rest under Advanced.
    appends
        Whether its rows join the table of its last run, or of the method that it names. It then takes `tableNode`.
    editsInto
        The input that takes its result's segmentation, for another run after the user has corrected that.
    """

    title: str
    method: str
    inputs: Sequence[str] = ()
    required: Mapping[str, str] = field(default_factory=dict)
    records: Sequence[type[Settings]] = ()
    main: Sequence[str] = ()
    hidden: Sequence[str] = ()
    appends: bool | str = False
    editsInto: str = ""

    @property
    def tableRole(self) -> str:
        return f"{self.appends if isinstance(self.appends, str) else self.method}.table"

    def settings(self) -> list[Setting]:
        """In the form's order: the main ones as they are listed, and the seed last."""
        absent = {*self.inputs, *self.hidden, *(() if "cohort" in self.inputs else _OF_COHORTS)}
        present = [setting for record in self.records for setting in describe(record) if setting.name not in absent]
        places = {name: place for place, name in enumerate(self.main)}
        return sorted(present, key=lambda setting: (places.get(setting.name, len(places)), setting.name == "seed"))

    def ownerOf(self, name: str) -> str:
        """The input that another input or a setting belongs to."""
        return "reference" if name.startswith("reference_") else next(iter(self.inputs), "")


def cohortTask(title: str, method: str, *, inputs: Sequence[str] = (), **task: Any) -> Task:
    """A task on the frame's own `cohort` table and `out` folder, and any other `inputs`."""
    task["required"] = {"cohort": _("Choose a cohort table."), **task.get("required", {})}
    task["records"] = [*task.get("records", ()), StudySettings]
    return Task(title=title, method=method, inputs=["cohort", *inputs, "out"], **task)
