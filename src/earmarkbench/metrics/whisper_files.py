"""The pinned files of the Whisper models, and their language codes."""

from __future__ import annotations

from typing import Any, NamedTuple

from earmarkbench.weights.files import WeightFile


class ModelPins(NamedTuple):
    revision: str
    weights_sha256: str
    config_blob: str
    generation_blob: str


MODELS = {
    "tiny": ModelPins(
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
        "417aa9de49a132dd3eb6a56d3be2718b15f08917",
        "4b26dd66b8f7bca37d851d259fdc118315cacc62",
    ),
    "base": ModelPins(
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b",
        "708cca09e7e8a9364e444efe8b4f9c2691fc5f51",
        "38eda87a0b22fdb85af5dfa14cf065147337137a",
    ),
    "small": ModelPins(
        "973afd24965f72e36ca33b3055d56a652f456b4d",
        "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
        "113bb3efe3a7396f2ea629eef12637bd8085238d",
        "d3823179a367fa912e3b911b3d2e71ab2a028290",
    ),
}

LANGUAGES = frozenset(
    """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw
    he hi hr ht hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my
    ne nl nn no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt
    uk ur uz vi yi yo zh
    """.split()  # noqa: SIM905
)


def list_whisper_files(model: str) -> tuple[WeightFile, ...]:
    """Return the pinned files of `model`, a key of `MODELS`."""
    pins, repository_name = MODELS[model], f"whisper-{model}"

    def make_file(name: str, **hashes: Any) -> WeightFile:
        return WeightFile(
            repository_name, name, f"openai/{repository_name}", pins.revision, **hashes
        )

    return (
        make_file("model.safetensors", sha256=pins.weights_sha256),
        make_file("config.json", git_blob=pins.config_blob),
        make_file("generation_config.json", git_blob=pins.generation_blob),
        make_file("tokenizer.json", git_blob="1e95340ff836fad1b5932e800fb7b8c5e6d78a74"),
        make_file("normalizer.json", git_blob="dd6ae819ad738ac1a546e9f9282ef325c33b9ea0"),
    )
