from dataclasses import dataclass

from bonerisk.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SkullSettings(Settings):
    threshold: float = setting(300, "Threshold (HU)", "Bone is at or above this.")
