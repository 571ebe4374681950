"""Read what Plotly has drawn."""

from tests.support.waiting import wait_for


def traces(page, panel, title):
    plot = page.locator(f'#{panel} [data-chart="{title}"] .plot')
    return plot.evaluate("plot => (plot.data ?? []).map(({x, y, text}) => ({x, y, text}))", timeout=120_000)


def values(page, panel, title):
    return wait_for(lambda: traces(page, panel, title))[0]["y"]
