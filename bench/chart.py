"""The README's chart: the time and the disk space of a new checkout, beside the peers."""

from html import escape

from bench.checkouts import COPY, FUSE
from bench.report import quantity
from bench.scenarios.install import SPACE, TIME

_PANELS = {TIME: "Time to install a new checkout", SPACE: "Disk space that it takes"}
_OURS = {FUSE: "zipoverlay, fuse", COPY: "zipoverlay, copy"}
_NOTE = "Shorter is better. Caches are warm. With pnpm and Bun, checkouts share their files."
_MARGIN, _PANEL_WIDTH, _LABEL_WIDTH, _BAR_WIDTH, _LINE = 24, 400, 132, 195, 24
_INK, _MUTED, _ACCENT, _PEER = "#1f2328", "#59636e", "#0b6bcb", "#b6bfc9"


def svg(rows):
    """None if no row belongs in the chart."""
    shown = [row for row in rows if row.work in _PANELS and FUSE in row.samples]
    if not shown:
        return None
    width = 2 * _MARGIN + len(shown) * _PANEL_WIDTH
    height = _MARGIN + 68 + _LINE * len(shown[0].samples)
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>']
    for number, row in enumerate(shown):
        parts += _panel(_MARGIN + number * _PANEL_WIDTH, _MARGIN, row)
    parts.append(_text(_MARGIN, height - 20, _NOTE, fill=_MUTED, size=12))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" role="img" font-family="system-ui, Helvetica, Arial, sans-serif">\n'
        "<title>Time and disk space to install a new checkout of a Yarn project</title>\n"
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _panel(x, y, row):
    yield _text(x, y + 12, _PANELS[row.work], size=14, bold=True)
    start, longest = x + _LABEL_WIDTH, max(row.medians.values())
    for number, (name, value) in enumerate(row.medians.items()):
        top, ours = y + 26 + number * _LINE, name in _OURS
        length = max(1.5, _BAR_WIDTH * value / longest)
        style = {"fill": _INK if ours else _MUTED, "bold": ours}
        yield _text(x, top + 12, _OURS.get(name, name), **style)
        yield (
            f'<rect x="{start}" y="{top}" width="{length:.1f}" height="16" rx="1.5" '
            f'fill="{_ACCENT if ours else _PEER}"/>'
        )
        yield _text(start + length + 6, top + 12, quantity(value, row.unit), **style)


def _text(x, y, text, *, fill=_INK, size=12.5, bold=False):
    weight = ' font-weight="600"' if bold else ""
    return (
        f'<text x="{x:.1f}" y="{y}" font-size="{size}" fill="{fill}"{weight}>{escape(text)}</text>'
    )
