"""How a study is run. None of this changes a result."""

from dataclasses import dataclass

from bonerisk.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class OutputSettings(Settings):
    out: str | None = setting(
        None, "Output folder", "Where the results go. By default, a new dated folder in bonerisk-results."
    )
    overwrite: bool = setting(False, "Replace results", "Replace another run's results in the output folder.")


@dataclass(frozen=True, kw_only=True)
class StudySettings(OutputSettings):
    jobs: int | None = setting(
        None, "Scans at once", "How many scans to analyse at once. By default, one a core.", low=1
    )
    scheduler: str | None = setting(
        None, "Dask scheduler", "The address of a Dask scheduler, whose workers then analyse the scans."
    )
