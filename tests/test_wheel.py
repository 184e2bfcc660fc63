import zipfile
from pathlib import Path

from hsb_core.recipes.loading import builtin_recipes


def test_the_wheel_carries_what_the_demo_needs(python, tmp_path):
    built = python(
        "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=Path(__file__).parents[1]
    )
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "hsb_core/reports/templates/page.html" in wheel.namelist()
        wheel.extractall(tmp_path / "site")
    script = "from hsb_core.recipes.loading import *; print(*builtin_recipes().values(), sep='\\n')"
    found = python("-c", script, cwd=tmp_path, PYTHONPATH=tmp_path / "site").stdout.splitlines()
    assert [Path(line).stem for line in found if "site" in Path(line).parts] == [*builtin_recipes()]
