import shutil

import pytest
from harness import ROOT
from install.support import output


@pytest.fixture(scope="session")
def git_url(tmp_path_factory):
    """Of a repository with what a commit of this checkout would hold, and so nothing ignored."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    folder = tmp_path_factory.mktemp("origin")
    listed = output("git", "ls-files", "--cached", "--others", "--exclude-standard", "-z", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    who = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "--all"], [*who, "commit", "--no-verify", "--message=All"]):
        output("git", *command, cwd=folder)
    return folder.as_uri()
