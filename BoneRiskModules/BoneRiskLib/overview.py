"""A result in a few lines of rich text, for the form."""

from html import escape

from slicer.i18n import tr as _

from bonerisk.report.blocks import shown
from BoneRiskLib.logic import Result

_MOST_ACROSS, _MOST_DOWN = 4, 8
_MOST_NOTES = 5


def overview(result: Result) -> str:
    """The headline, the main figures if there are few, and what the user must not miss."""
    notes = [*result.summary.get("notes", ())]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [_("The report has more notes.")]
    if result.failures:
        notes.insert(0, _("{count} could not be analysed. The report says why.").format(count=len(result.failures)))
    if result.modelPath:
        notes.append(_("The model is saved as {path}.").format(path=result.modelPath))
    headline = result.summary.get("headline")
    parts = [f"<p>{escape(headline)}</p>" if headline else "", _figures(result)]
    return "".join([*parts, *(f"<p>{escape(note)}</p>" for note in notes)])


def _figures(result: Result) -> str:
    rows = result.rows
    columns = [c for c in result.columns if c.headline and any(row.get(c.name) is not None for row in rows)]
    if not columns or len(rows) > _MOST_DOWN or min(len(rows), len(columns)) > _MOST_ACROSS:
        return ""
    lines = [[escape(c.heading), *(f"<b>{escape(shown(row.get(c.name)))}</b>" for row in rows)] for c in columns]
    keys = [key for key in ("subject", "side", "level", "method") if len({row.get(key) for row in rows}) > 1]
    if keys:
        lines.insert(0, ["", *(escape(" ".join(str(row.get(key) or "") for key in keys)) for row in rows)])
    if len(rows) > len(columns):
        lines = [list(line) for line in zip(*lines, strict=True)]
    cells = "".join("<tr>" + "".join(f"<td>{cell}&nbsp;&nbsp;</td>" for cell in line) + "</tr>" for line in lines)
    return f'<table style="margin-top: 6px">{cells}</table>'
