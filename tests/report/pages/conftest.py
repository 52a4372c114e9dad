import json

import pytest

from tests.report.pages.samples import run_shop
from tests.support.project import Project


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    run_shop(directory)
    return directory


@pytest.fixture
def saved(shop):
    return json.loads((shop / "result.json").read_bytes())


@pytest.fixture
def render(tmp_path):
    """Turns a result into a page through the real command, and gives the page's path."""
    directory = tmp_path / "render"
    directory.mkdir()
    project = Project(directory, {})

    def render(result):
        saved, path = directory / "saved.json", directory / "saved.html"
        saved.write_text(json.dumps(result))
        assert project.cli("report", saved, "--html", path).code == 0
        return path

    return render
