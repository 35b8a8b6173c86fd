"""A checkpoint cannot reach outside its folder, or take time or memory without bound."""

import json
import os
import shutil
import struct

import families
import harness
import pytest
import safetensors
from mock_hub import MockHub
from test_bad_checkpoints import refusal

TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"
READ_WHOLE = ["config.json", "tokenizer.json", "generation_config.json", "chat_template.jinja"]


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("mistral"), tmp_path / "model")


def edit_norm(folder, change):
    """Changes the header's entry for the last norm. `change` is given the first norm's."""
    path = folder / "model.safetensors"
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    header["model.norm.weight"] |= change(header["model.layers.0.input_layernorm.weight"])
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data[8 + size :])
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda other: other, "two of its tensors overlap"),
        (lambda _: {"data_offsets": [2**40, 2**40 + 288]}, "is truncated"),
        (lambda _: {"data_offsets": [2**64 - 144, 144]}, "damaged at the entry"),
        (lambda _: {"data_offsets": [-288, 0]}, "damaged at the entry"),
        (lambda _: {"data_offsets": [0, 0]}, "its size does not match its shape"),
        (lambda _: {"shape": [2**32, 2**32, 72]}, "has shape [4294967296,"),
    ],
)
def test_offsets_and_shapes_that_safetensors_refuses(folder, change, message):
    path = edit_norm(folder, change)
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(path.read_bytes())
    assert message in refusal(folder)


@pytest.mark.parametrize("name", ["..", "", "sub/../../outside", "{parent}/outside"])
def test_index_names_only_files_beside_it(folder, name):
    (folder / "sub").mkdir()
    (folder / "model.safetensors").rename(folder.parent / "outside")
    index = {"weight_map": {"lm_head.weight": name.format(parent=folder.parent)}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert ("not a file beside it" if "/" in name else "not a regular file") in refusal(folder)


@pytest.mark.parametrize("name", [*READ_WHOLE, "model.safetensors"])
def test_a_pipe_is_not_waited_for(folder, name):
    (folder / name).unlink(missing_ok=True)
    os.mkfifo(folder / name)
    assert f"{name} is not a regular file" in refusal(folder)


@pytest.mark.parametrize("target", ["/dev/null", "/proc/self/stat"])
def test_a_device_or_an_entry_of_proc_is_not_read(folder, target):
    (folder / "special_tokens_map.json").symlink_to(target)
    assert "special_tokens_map.json is not a regular file" in refusal(folder)


@pytest.mark.parametrize("name", READ_WHOLE)
def test_a_huge_file_is_not_read(folder, name):
    with (folder / name).open("ab") as file:
        file.truncate(2**27 + 1)
    assert f"{name} has 134,217,729 bytes but the limit is 134,217,728" in refusal(folder)


def test_a_link_cannot_pass_another_file_off_as_the_template(folder):
    (folder.parent / "private").write_text("not for clients")
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    (folder / "chat_template.jinja").symlink_to("../private")
    words = refusal(folder)
    assert "is a link to a file that is not a chat template" in words
    assert "not for clients" not in words


def test_a_folder_of_links_is_served(folder, serve, tmp_path):
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    links = tmp_path / "links"
    links.mkdir()
    for number, path in enumerate(list(folder.iterdir())):
        (links / path.name).symlink_to(path.rename(folder / f"blob{number}"))
    with serve(links) as generate:
        assert len(generate([[1, 2, 3]], max_tokens=2)[0].choices[0].token_ids) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"model_type": "mixtral", "num_hidden_layers": 4096, "num_local_experts": 4096},
            "num_local_experts is 4096, but must be a whole number from 1 to 32",
        ),
        ({"num_hidden_layers": 2**31}, "from 1 to 4,096"),
        ({"hidden_size": 2**24, "intermediate_size": 2**24}, "config.json calls for"),
    ],
)
def test_dimensions_allocate_nothing_before_they_are_checked(folder, change, message):
    families.edit_config(folder, lambda config: config.update(change))
    assert message in refusal(folder)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("tokenizer.json", 2**40, "but the limit is 134,217,728"),
        ("model.safetensors", 2**63 - 1, "sizes that no disk could hold"),
    ],
)
def test_sizes_from_the_hub_are_checked_before_a_download(tmp_path, name, size, message):
    def tamper(seen, reply):
        if seen.name == name:
            reply["headers"]["X-Linked-Size"] = size

    with MockHub() as hub:
        hub.add(
            "acme/m", dict.fromkeys(["config.json", "tokenizer.json", "model.safetensors"], b"{}")
        )
        hub.tamper = tamper
        cleared = {n: None for n in os.environ if n.startswith("HF_") or "PROXY" in n.upper()}
        env = cleared | {"HF_HUB_CACHE": tmp_path, "HF_HOME": tmp_path, "HF_ENDPOINT": hub.url}
        result = harness.pando("pull", "--model", "acme/m", env=env)
        assert result.returncode == 1
        assert message in result.stderr
        assert hub.downloads() == []
