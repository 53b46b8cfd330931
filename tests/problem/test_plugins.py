import statistics

import pytest

from stackyard.problem.errors import StackyardError
from stackyard.problem.plugins import find_plugin, load_plugin


def test_a_reference_is_found_in_a_module_that_was_given():
    plugins = {"statistics": load_plugin("statistics")}
    assert find_plugin("statistics:mean", plugins) is statistics.mean


@pytest.mark.parametrize("reference", ["math:sqrt", "statistics:math.sqrt", "statistics:absent"])
def test_nothing_outside_that_module_is_found(reference):
    with pytest.raises(StackyardError, match=f"--plugin {reference}"):
        find_plugin(reference, {"statistics": statistics})
