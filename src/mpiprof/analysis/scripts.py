"""Running the SQL files of this package."""

from importlib.resources import files
from string import Template

from mpiprof.store.report import Report


def run_script(report: Report, name: str, **numbers: int) -> None:
    """Each $name in the file becomes that number."""
    text = files("mpiprof.analysis").joinpath(name).read_text("utf-8")
    report.connection.execute(Template(text).safe_substitute(numbers))
