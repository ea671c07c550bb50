"""The summary on one screen: findings, where the time went, and where the report is."""

from collections.abc import Iterator
from typing import IO

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mpiprof.analysis.findings import Finding
from mpiprof.analysis.summary import Spread, Summary
from mpiprof.analysis.wording import brief, counted, name_ranks
from mpiprof.views import units

_SCREEN_LINES = 24
_NARROWEST, _USUAL, _WIDEST = 44, 76, 110
_FEWEST_ROWS, _MOST_ROWS = 2, 5
_MOST_GROUPS = 6
_ONLY_IF_WIDE = ("sent", "min", "at rank")
_NARROWEST_NAME = 14
_TIME_COLUMNS = {"share": 7, "min": 9, "mean": 9, "max": 9, "at rank": 8}  # With their widths.
_COUNTER_COLUMNS = {"sm_percent": 7, "memory_percent": 10, "intensity": 8, "roof_percent": 8}
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold"}
_TIME_ROWS = {
    "mpi": "in MPI",
    "wait": " waiting for others",
    "gpu": "on the GPU",
    "other": "elsewhere",
}


def print_summary(summary: Summary, report_path: str, output: IO[str]) -> None:
    console = Console(file=output, highlight=False, markup=False, emoji=False)
    console.width = min(max(console.width, _NARROWEST), _WIDEST)
    for parts in _layouts(summary, console.width):
        if sum(len(console.render_lines(part, pad=False)) for part in parts) < _SCREEN_LINES:
            break
    for part in parts:
        for line in console.render_lines(part, pad=False):
            text = Text.assemble(*((piece.text, piece.style or "") for piece in line))
            text.rstrip()
            console.print(text)
    console.print(Text.assemble(("Report: ", "bold"), units.printable(report_path)), soft_wrap=True)


def _layouts(summary: Summary, width: int) -> Iterator[list[RenderableType]]:
    """Give ever shorter layouts: table rows go first, and then the text of the lesser findings."""
    longest = min(max(len(summary.mpi), len(summary.kernels), _FEWEST_ROWS), _MOST_ROWS)
    findings = len(summary.findings)
    choices = [(rows, findings) for rows in range(longest, _FEWEST_ROWS - 1, -1)]
    choices += [(_FEWEST_ROWS, in_full) for in_full in range(findings - 1, 0, -1)]
    for rows, in_full in choices:
        parts: list[RenderableType] = [_heading(summary, width)]
        parts += [*_state(summary), *_findings(summary.findings, in_full)]
        if summary.time:
            parts += [Text(), *_tables(summary, rows, width)]
        parts += _efficiency(summary)
        if summary.speed_of_light:
            parts += _speed_of_light(summary, rows, width)
        parts += _cost(summary)
        yield parts


def _heading(summary: Summary, width: int) -> Text:
    run = summary.run
    facts = [f"{counted(run.ranks_expected, 'rank')} on {counted(run.hosts, 'host')}", run.status]
    if run.wall_ns is not None:
        facts.insert(1, units.duration(run.wall_ns))
    if summary.processes > run.ranks_expected:
        facts.insert(1, counted(summary.processes, "process"))
    tail = f" ({', '.join(facts)})"
    heading = Text(f"mpiprof: {units.printable(run.command)}", style="bold")
    room = max(width - len(tail), 20)
    if heading.cell_len > room:
        heading.truncate(room - 3)
        heading.append("...")
    return Text.assemble(heading, tail)


def _state(summary: Summary) -> Iterator[Text]:
    if summary.run.part:
        yield Text.assemble(("Only: ", "bold"), units.printable(summary.run.part))
    if groups := [f"{name_ranks(ranks)} {doing}" for doing, ranks in summary.doing_now.items()]:
        more = ["`--table ranks` has the rest"] * (len(groups) > _MOST_GROUPS)
        yield Text.assemble(("Now: ", "bold"), "; ".join(groups[:_MOST_GROUPS] + more))


def _findings(findings: list[Finding], in_full: int) -> Iterator[Text]:
    for finding in findings[:in_full]:
        fix = "" if finding.severity == "info" else f" {finding.fix}"
        yield Text.assemble(
            (f"{finding.severity} {finding.code}:", _SEVERITY_STYLES[finding.severity]),
            units.printable(f" {finding.message}{fix}"),
        )
    if rest := findings[in_full:]:
        codes = ", ".join(finding.code for finding in rest)
        yield Text(f"Also {codes}: see `mpiprof report --format json`.")


def _tables(summary: Summary, most_rows: int, width: int) -> Iterator[Table]:
    time = [
        (label, summary.time[key])
        for key, label in _TIME_ROWS.items()
        if key in summary.time and (key == "other" or summary.time[key].max_ns)
    ]
    sections = [
        [[*heads, *_TIME_COLUMNS], *(_cells(summary, *entry, len(heads)) for entry in entries)]
        for heads, entries in (
            (["Time of a rank"], time),
            (
                ["MPI function", "calls", "sent"],
                [(row.name, row) for row in summary.mpi[:most_rows]],
            ),
            (
                ["Selected kernel" if summary.only_selected else "Kernel", "launches"],
                [(row.name, row) for row in summary.kernels[:most_rows]],
            ),
        )
        if entries
    ]
    if width < _USUAL:
        hidden = (*_ONLY_IF_WIDE, *["mean"] * (width < 56))
        sections = [
            [
                [cell for cell, head in zip(row, rows[0], strict=True) if head not in hidden]
                for row in rows
            ]
            for rows in sections
        ]
    # The tables end at one edge, so that their times line up. The names get what room is left.
    widths = [_number_widths(rows) for rows in sections]
    edge = max(
        cell_len(cells[0]) + sum(numbers)
        for rows, numbers in zip(sections, widths, strict=True)
        for cells in rows
    )
    for rows, numbers in zip(sections, widths, strict=True):
        name_width = max(min(edge, width) - sum(numbers), _NARROWEST_NAME)
        table = Table.grid()
        table.add_column(width=name_width, no_wrap=True)
        for number_width in numbers:
            table.add_column(width=number_width, justify="right", overflow="fold")
        for index, (name, *cells) in enumerate(rows):
            texts = map(Text, [_end_of(name, name_width), *cells])
            table.add_row(*texts, style="" if index else "bold")
        yield table


def _efficiency(summary: Summary) -> Iterator[Text]:
    run = summary.run
    if run.parallel_efficiency is not None and run.ranks_expected > 1:
        hidden = (
            f"; the GPU hides {run.hidden_mpi_share:.0%} of MPI" if run.hidden_mpi_share else ""
        )
        yield Text.assemble(
            ("Efficiency", "bold"),
            f" {run.parallel_efficiency:.0%} = balance {run.load_balance:.0%} x communication "
            f"{run.communication_efficiency:.0%}{hidden}",
        )


def _cost(summary: Summary) -> Iterator[Text]:
    run = summary.run
    if run.overhead_ns and run.wall_ns:
        share = units.percent(run.overhead_ns / run.wall_ns)
        yield Text(f"Profiling cost a rank about {units.duration(run.overhead_ns)} ({share}).")


def _speed_of_light(summary: Summary, most_rows: int, width: int) -> Iterator[Text]:
    kernels = summary.speed_of_light[:most_rows]
    title = f"Speed of light ({units.percent(summary.run.counters_coverage or 0)} measured)"
    longest = max(len(title), *(1 + cell_len(kernel["label"]) for kernel in kernels))
    name_width = max(min(longest, width - 45), _NARROWEST_NAME)

    def line(name: str, rest: str, style: str = "") -> Text:
        text = set_cell_size(_end_of(name, name_width), name_width) + rest
        return Text(text, style, no_wrap=True, overflow="crop")

    yield line(
        title if len(title) <= name_width else "Speed of light",
        f"{'SM %':>7}{'Memory %':>10}{'FLOP/B':>8}{'roof %':>8}  bound",
        "bold",
    )
    for kernel in kernels:
        numbers = "".join(
            f"{units.number(kernel[column]):>{cell}}" for column, cell in _COUNTER_COLUMNS.items()
        )
        shared = "*" if kernel["counters_shared"] else ""
        rest = f"{numbers}  {kernel['bound']}{shared}" if kernel["bound"] else None
        yield line(f" {units.printable(kernel['label'])}", rest or f"   {kernel['counters_note']}")
    if any(kernel["counters_shared"] for kernel in kernels):
        yield Text(" * Other ranks shared the GPU, and so its L2 and DRAM.")
    if hottest := next((kernel for kernel in kernels if kernel["advice"]), None):
        yield Text(f" {units.printable(brief(hottest['label'], 30))}: {hottest['advice']}")


def _number_widths(rows: list[list[str]]) -> list[int]:
    columns = list(zip(*rows, strict=True))[1:]
    return [_TIME_COLUMNS.get(cells[0]) or 2 + max(map(len, cells)) for cells in columns]


def _cells(summary: Summary, name: str, spread: Spread, leading: int) -> list[str]:
    sent = units.size(spread.bytes) if spread.bytes else ""
    return [
        *[f" {units.printable(name)}", units.count(spread.count or 0), sent][:leading],
        units.percent(summary.share_of_wall(spread)),
        *map(units.duration, (spread.min_ns, spread.mean_ns, spread.max_ns)),
        str(spread.max_rank),
    ]


def _end_of(name: str, width: int) -> str:
    """The end of a qualified name is what tells it from its neighbours."""
    if cell_len(name) <= width:
        return name
    return " ..." + set_cell_size(name[::-1], width - 4)[::-1]
