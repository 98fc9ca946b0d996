"""The real client of the hub, against a hub on loopback."""

import hashlib
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from aiohttp import web
from huggingface_hub import constants

from dyetrace import UsageError
from dyetrace.tasks.loaders.hub_splits import candidates
from dyetrace.tasks.loaders.task_files import read_tasks
from loopback import Server

REVISION = "c0ffee" + "0" * 34
ONE = "-00000-of-00001.parquet"
MEDICAL = {"question": "Red?", "opa": "blood", "opb": "bile", "opc": "lymph", "opd": "sweat"}


class Hub(Server):
    """It has one data set, lab/sums. `files` gives the rows of each of its files."""

    def __init__(self):
        super().__init__()
        self.files = {}
        self.gated = self.down = False

    def _route(self, router):
        router.add_get("/api/datasets/{owner}/{name}", self._listing)
        router.add_get("/datasets/lab/sums/resolve/{revision}/{file:.+}", self._file)

    async def _listing(self, request):
        if self.down:
            return web.Response(status=503)
        if request.match_info["name"] != "sums":
            return web.Response(status=401, headers={"X-Error-Code": "RepoNotFound"})
        files = [{"rfilename": name} for name in ("README.md", *self.files)]
        return web.json_response({"id": "lab/sums", "sha": REVISION, "siblings": files})

    async def _file(self, request):
        if self.gated:
            return web.Response(status=401, headers={"X-Error-Code": "GatedRepo"})
        name = request.match_info["file"]
        body = "\n".join(map(json.dumps, self.files[name])).encode()
        if name.endswith(".parquet"):
            sink = pyarrow.BufferOutputStream()
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(self.files[name]), sink)
            body = sink.getvalue().to_pybytes()
        headers = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": REVISION}
        return web.Response(body=body, headers=headers)


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with Hub() as running:
        root = running.url.removesuffix("/v1")
        # The client read its environment when it was imported.
        for name, value in {
            "ENDPOINT": root,
            "HUGGINGFACE_CO_URL_TEMPLATE": root + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        yield running


def sums(*answers):
    return [{"question": f"What is {answer} + 0?", "answer": answer} for answer in answers]


def answers(source):
    return [task.answer for task in read_tasks(source).tasks]


def test_every_shard_of_the_test_split_is_read_and_named(hub):
    hub.files = {f"data/test-0000{n}-of-00002.parquet": sums(n) for n in (1, 0)}
    hub.files[f"data/train{ONE}"] = sums(9)
    found = read_tasks("hf:lab/sums")
    assert found.name == "sums"
    assert [(task.id, task.answer) for task in found.tasks] == [("1", "0"), ("2", "1")]
    assert "hf:lab/sums/data/test-00000-of-00002.parquet and the rest of its 2" in found.notes[0]
    assert answers("hf:lab/sums/train") == ["9"]
    assert answers("hf:lab/sums/data/test-00001-of-00002.parquet") == ["1"]


@pytest.mark.parametrize("unanswered", [MEDICAL | {"cop": -1}, {"question": "Red?"}])
def test_a_test_split_without_answers_gives_way_to_validation(hub, unanswered):
    hub.files = {"test.jsonl": [unanswered], "validation.jsonl": [MEDICAL | {"cop": 0}]}
    assert answers("hf:lab/sums") == ["A"]


def test_a_split_that_was_asked_for_does_not_give_way(hub):
    hub.files = {"test.jsonl": [MEDICAL | {"cop": -1}], "validation.jsonl": [MEDICAL | {"cop": 0}]}
    with pytest.raises(UsageError, match=r"hf:lab/sums/test\.jsonl has no answers"):
        read_tasks("hf:lab/sums/test")


def test_offline_the_cache_gives_the_same_tasks_and_never_another_split(hub, monkeypatch):
    hub.files = {"test.jsonl": sums(1), "train.jsonl": sums(2)}
    assert answers("hf:lab/sums/train") == ["2"]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert answers("hf:lab/sums/train") == ["2"]
    assert "from the cache" in read_tasks("hf:lab/sums/train").notes[0]
    with pytest.raises(UsageError, match=r"test\.jsonl of hf:lab/sums is not in the cache"):
        read_tasks("hf:lab/sums")


@pytest.mark.parametrize(
    ("source", "state", "error"),
    [
        ("hf:lab/sums/a", {"gated": True}, "is gated. Accept its terms"),
        ("hf:lab/sums", {"down": True}, "not in the cache"),
        ("hf:lab/sumz", {}, "no data set called 'lab/sumz'"),
        ("hf:sums", {}, "must be hf:OWNER/NAME"),
        ("hf:lab/sums", {}, "Choose from: hf:lab/sums/a/test, hf:lab/sums/b/test."),
        ("hf:lab/sums/c", {}, "nothing called 'c'"),
        ("hf:lab/sums", {"files": {}}, "has no file that ends in"),
        ("hf:lab/sums/b", {}, "hf:lab/sums/b/test.jsonl, line 1: the `question` is missing"),
    ],
)
def test_a_data_set_that_cannot_be_had_is_refused_with_the_way_out(hub, source, state, error):
    hub.files = {"a/test.jsonl": sums(1), "b/test.jsonl": [{"question": "", "answer": 1}]}
    vars(hub).update(state)
    with pytest.raises(UsageError) as refusal:
        read_tasks(source)
    assert error in str(refusal.value)


def test_the_hub_without_its_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "dyetrace.tasks.loaders.hub", raising=False)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[hub\]"'):
        read_tasks("hf:lab/sums")


def parquets(configurations, splits):
    return [f"{name}/{split}{ONE}" for name in configurations.split() for split in splits.split()]


GSM8K = parquets("main socratic", "train test")
MBPP = parquets("full sanitized", "train test validation prompt")
GPQA = [f"gpqa_{name}.csv" for name in ("diamond", "experts", "extended", "main")]


@pytest.mark.parametrize(
    ("repo", "files", "path", "chosen"),
    [
        ("openai/gsm8k", GSM8K, "", f"main/test{ONE}"),
        ("openai/gsm8k", GSM8K, "train", f"main/train{ONE}"),
        ("openai/gsm8k", GSM8K, "socratic", f"socratic/test{ONE}"),
        ("google-research-datasets/mbpp", MBPP, "", f"full/test{ONE}"),
        ("google-research-datasets/mbpp", MBPP, "sanitized/prompt", f"sanitized/prompt{ONE}"),
        ("Idavidrein/gpqa", GPQA, "", "gpqa_diamond.csv"),
        ("Idavidrein/gpqa", GPQA, "main", "gpqa_main.csv"),
        ("lab/sums", ["test.jsonl", "test.parquet"], "", "test.parquet"),
        ("lab/sums", ["dataset_infos.json", "all.csv"], "", "all.csv"),
    ],
)
def test_a_name_means_its_usual_file(repo, files, path, chosen):
    assert next(candidates(repo, files, path)) == [chosen]
