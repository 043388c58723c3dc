"""The README's chart: `find` and `tar` over stored zips, a panel for each pass."""

from html import escape

from bench.results import DISK, OURS, OVERLAYFS, RATARMOUNT

_PANELS = {
    "`find` with sizes, fresh, stored": "List every file (find), new mount",
    "`find` with sizes, warm, stored": "List every file again",
    "`tar`, fresh, stored": "Read every file (tar), new mount",
    "`tar`, warm, stored": "Read every file again",
}
_LABELS = {
    DISK: "unzipped, on disk",
    OURS: "zipoverlay",
    OVERLAYFS: "fuse-overlayfs",
    RATARMOUNT: "ratarmount",
}
_MARGIN, _PANEL_WIDTH, _LABEL_WIDTH, _BAR_WIDTH, _LINE = 24, 400, 122, 205, 24
_INK, _MUTED, _ACCENT, _PEER = "#1f2328", "#59636e", "#0b6bcb", "#b6bfc9"


def svg(rows):
    """None if no row belongs in the chart."""
    found = {
        row.work: {name: row.medians[name] for name in _LABELS if name in row.samples}
        for row in rows
    }
    panels = [(title, found[work]) for work, title in _PANELS.items() if work in found]
    if not panels:
        return None
    panel_height = 44 + _LINE * max(len(medians) for _, medians in panels)
    width = 2 * _MARGIN + 2 * _PANEL_WIDTH
    height = _MARGIN + panel_height * (len(panels) // 2) + 24
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>']
    for number, (title, medians) in enumerate(panels):
        line, column = divmod(number, 2)
        # Both passes of one command have one scale, so that they compare too.
        longest = max(max(each.values()) for _, each in panels[2 * line : 2 * line + 2])
        x, y = _MARGIN + column * _PANEL_WIDTH, _MARGIN + line * panel_height
        parts += _panel(x, y, title, medians, longest)
    note = "Seconds; shorter is better. fuse-overlayfs serves files that are already unzipped."
    parts.append(_text(_MARGIN, height - 20, note, fill=_MUTED, size=12))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" role="img" font-family="system-ui, Helvetica, Arial, sans-serif">\n'
        "<title>Seconds to list and to read every file of a Yarn project</title>\n"
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _panel(x, y, title, medians, longest):
    yield _text(x, y + 12, title, size=14, bold=True)
    start = x + _LABEL_WIDTH
    for number, name in enumerate(medians):
        top, ours = y + 26 + number * _LINE, name == OURS
        length = max(1.5, _BAR_WIDTH * medians[name] / longest)
        style = {"fill": _INK if ours else _MUTED, "bold": ours}
        yield _text(x, top + 12, _LABELS[name], **style)
        yield (
            f'<rect x="{start}" y="{top}" width="{length:.1f}" height="16" rx="1.5" '
            f'fill="{_ACCENT if ours else _PEER}"/>'
        )
        figure = f"{medians[name]:.{1 if medians[name] >= 10 else 2}f} s"
        yield _text(start + length + 6, top + 12, figure, **style)


def _text(x, y, text, *, fill=_INK, size=12.5, bold=False):
    weight = ' font-weight="600"' if bold else ""
    return (
        f'<text x="{x:.1f}" y="{y}" font-size="{size}" fill="{fill}"{weight}>{escape(text)}</text>'
    )
