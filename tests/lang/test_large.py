"""If it type-checks, it loads: blocks that strain the verifier and the 512 bytes of stack."""

import pytest

pytestmark = pytest.mark.live

# The verifier knows neither that $one is 1 nor that $name is "etr".
START = "$one = (int64)(pid != 0); $name = str((uint64)&curtask.comm); $n = 0;"


def repeat(count, text):
    return "".join(text.replace("N", str(n)) for n in range(count))


def nest(depth, body):
    return repeat(depth, "for ($iN : 0..2) {") + body + "}" * depth


# Statements, and the value that they leave in $n.
BLOCKS = {
    "branches": (repeat(100, "if (jiffies + N > $one) { $n += N; } else { $n ^= 3; }"), 4950),
    "an index made by branches": (
        repeat(40, "if (jiffies < $one) { $n += 1 << N; }") + "$n = $name[$n];", ord("e")),
    "variables": (repeat(100, "$vN = rand * 0 + (jiffies > N);") + repeat(100, "$n += $vN;"), 100),
    "loops in a row": (repeat(30, "$j = 0; while ($j < $one * 2) { $j++; $n++; }"), 60),
    "searches": (repeat(30, '$n += strstr($name, "r") + len(@m); @m[0] = 1;') + "clear(@m);", 89),
    "searches in the deepest loop": (nest(6, '$n += strstr($name, "r");'), 128),
    "long comparisons": (repeat(40, "$n += $name == str((uint64)&curtask.comm + N);"), 1),
    "updates that retry": (
        "@m = 1;" + repeat(20, "@m *= $one + 1; @top = max(@m);") + "$n = @top + @m;"
        "clear(@m); clear(@top);", 2 << 20),
    "maps": (repeat(55, "@mN = $one;") + repeat(55, "$n += @mN; delete(@mN);"), 55),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_large_block_loads(etr, name):
    statements, value = BLOCKS[name]
    result = etr.run("-q", "--no-warnings", "-e", f"BEGIN {{ {START} {statements} print($n); }}")
    assert result.lines == [str(value)]
