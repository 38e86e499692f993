"""The few kinds of panel and query that the dashboards are made of."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

type Panel = timeseries.Panel | stat.Panel


def series(name: str, *matchers: str, by_model: bool = True) -> str:
    """A metric, narrowed by the dashboard's variables. Those that count calls have no model."""
    variables = ['namespace=~"$namespace"', *['model=~"$model"'] * by_model]
    return f"canvass_{name}{{{', '.join([*variables, *matchers])}}}"


def total(selector: str, by: str = "") -> str:
    return f"sum by ({by}) ({selector})" if by else f"sum({selector})"


def rate(selector: str, by: str = "") -> str:
    return total(f"rate({selector}[$__rate_interval])", by)


def quantile(share: float, histogram: str, by: str = "") -> str:
    buckets = rate(series(f"{histogram}_bucket"), f"{by}, le" if by else "le")
    return f"histogram_quantile({share}, {buckets})"


def percentiles(histogram: str) -> dict[str, str]:
    return {f"p{p}": quantile(p / 100, histogram) for p in (50, 90, 99)}


def mean(histogram: str, by: str) -> str:
    return f"{rate(series(f'{histogram}_sum'), by)} / {rate(series(f'{histogram}_count'), by)}"


def graph(
    title: str, unit: str, queries: Mapping[str, str], description: str, stacked: bool = False
) -> timeseries.Panel:
    """`queries` maps each legend to its expression."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE)
    panel.unit(unit).min(0).span(8).height(8).legend(legend).fill_opacity(40 if stacked else 0)
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    for index, (name, query) in enumerate(queries.items()):
        target = prometheus.Dataquery().expr(query).legend_format(name).range()
        panel.with_target(target.ref_id(chr(ord("A") + index)))
    return panel


def figure(title: str, unit: str, query: str, description: str) -> stat.Panel:
    """One present value."""
    panel = stat.Panel().title(title).description(description).datasource(SOURCE)
    panel.unit(unit).span(4).height(4).color_mode(options.BigValueColorMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.with_target(prometheus.Dataquery().expr(query).instant().ref_id("A"))


def label_variable(label: str, selector: str) -> dashboard.QueryVariable:
    """Its "All" also matches series without the label, as outside Kubernetes."""
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(models.VariableOption(text="All", value="$__all"))
    )


def board(name: str, rows: Mapping[str, Sequence[Panel]]) -> models.Dashboard:
    others = dashboard.DashboardLink("Canvass").type(models.DashboardLinkType.DASHBOARDS)
    built = (
        dashboard.Dashboard(f"Canvass: {name}")
        .uid(f"canvass-{name}")
        .tags(["canvass"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["canvass"]).include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(label_variable("namespace", "canvass_ready"))
        .with_variable(label_variable("model", series("worker_up", by_model=False)))
    )
    for title, panels in rows.items():
        built.with_row(dashboard.Row(title))
        for panel in panels:
            built.with_panel(panel)
    result = built.build()
    for number, placed in enumerate(result.panels or [], 1):
        placed.id_val = number
    for link in result.links or []:
        # The SDK would hide it in a menu.
        link.placement = None  # type: ignore[assignment]
    return result
