"""The comparison as an SVG: a panel for each row, with a scale of its own."""

from tests.bench.compare import ROWS, TITLES
from tests.bench.load import OURS

PANEL_WIDTH, PANEL_HEIGHT, LABELS, LONGEST_BAR = 400, 130, 90, 220


def svg(results):
    shapes = []
    for number, (title, unit, _) in enumerate(ROWS):
        left, top = 20 + number % 2 * PANEL_WIDTH, 30 + number // 2 * PANEL_HEIGHT
        shapes.append(f'<text x="{left}" y="{top}" font-weight="600">{title}</text>')
        row = results[title]
        for line, (name, label) in enumerate(TITLES.items()):
            y, width = top + 12 + line * 22, max(2, LONGEST_BAR * row[name] / max(row.values()))
            colour = "#2563eb" if name == OURS else "#b6bdc8"
            figure = f"{row[name]:.2f}" if unit == "s" else f"{row[name]:,.0f}"
            shapes += [
                f'<text x="{left}" y="{y + 13}">{label}</text>',
                f'<rect x="{left + LABELS}" y="{y}" width="{width:.0f}" height="16" rx="2" fill="{colour}"/>',
                f'<text x="{left + LABELS + width + 6:.0f}" y="{y + 13}">{figure} {unit}</text>',
            ]
    size = f'viewBox="0 0 {2 * PANEL_WIDTH + 20} {3 * PANEL_HEIGHT + 20}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2937">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
