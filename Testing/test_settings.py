from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bonerisk.cli.options import command, group
from bonerisk.errors import InputError
from bonerisk.settings import SeededSettings, setting


@dataclass(frozen=True, kw_only=True)
class Record(SeededSettings):
    method: Literal["one", "two"] = setting("one", "Method", "")
    level: float | None = setting(None, "Level", "")
    sizes: tuple[float, ...] = setting((1.0,), "Sizes", "", low=0)
    maps: bool = setting(True, "Maps", "")
    name: str | None = setting(None, "Name", "")


def test_text_and_numpy_values_take_the_fields_types():
    record = Record(method="TWO", level=np.float32(0.5), sizes="1, 2", maps="False", seed=np.int64(3), name="")
    assert record.as_dict() == {"seed": 3, "method": "two", "level": 0.5, "sizes": (1, 2), "maps": False, "name": None}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"method": "three"}, r"Method \(--method\) must be one of one, two"),
        ({"level": "nan"}, "finite"),
        ({"level": "0,5"}, "a number"),
        ({"seed": 1.5}, "whole"),
        ({"sizes": [1, -1]}, "at least 0"),
        ({"metod": "one"}, "no setting metod. Choose from seed, method"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(InputError, match=message):
        Record.from_keywords(**values)


@given(
    st.builds(
        Record,
        level=st.none() | st.floats(-1e9, 1e9),
        sizes=st.lists(st.floats(0, 9), max_size=3),
        maps=st.booleans(),
        name=st.sampled_from([None, "--x y", "a=b"]),
    )
)
def test_a_record_survives_the_command_line(record):
    app = group("")

    @command(app)
    def echo(settings: Record, progress):
        return settings

    assert app(["--seed=0", *record.as_options()], standalone_mode=False) == record
