import os

from agent.config.job import Job
from agent.load.arrival import Arrival
from agent.model.files import stamp_of


def test_progress_is_told_without_the_file_which_its_reader_may_be_closing(tmp_path):
    (tmp_path / "a.csv").write_bytes(bytes(3 << 20))
    job = Job.model_validate({"name": "orders", "folder": tmp_path})
    file = Arrival.of(job, "a.csv", stamp_of(os.stat(tmp_path / "a.csv")))
    with file.open() as stream:
        stream.read(1 << 20)
        assert file.position() == 1 << 20
    assert file.position() == 1 << 20
