"""Read what Plotly has drawn."""

from tests.support.waiting import wait_for


def plot(page, panel, title):
    return page.locator(f'#{panel} [data-chart="{title}"] .plot')


def traces(page, panel, title):
    script = "plot => (plot.data ?? []).map(({name, x, y, text}) => ({name, x, y, text}))"
    return plot(page, panel, title).evaluate(script, timeout=120_000)


def pixel(page, title, x):
    """Where that x is on the screen, half way up a chart of the Charts tab."""
    script = """(plot, x) => {
        const [{left, top, height}, axis] = [plot.getBoundingClientRect(), plot._fullLayout.xaxis];
        return [left + axis._offset + axis.d2p(x), top + height / 2];
    }"""
    return plot(page, "charts", title).evaluate(script, x)


def drag(page, title, first, last):
    page.mouse.move(*pixel(page, title, first))
    page.mouse.down()
    page.mouse.move(*pixel(page, title, last), steps=4)
    page.mouse.up()


def values(page, panel, title):
    return wait_for(lambda: traces(page, panel, title))[0]["y"]
