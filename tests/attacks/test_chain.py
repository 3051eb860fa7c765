import numpy as np

from earmarkbench import load_attack
from earmarkbench.attacks.chain import SMARK_ATTACKS
from earmarkbench.contracts import calls


def test_chain_applies_parts_in_order(speech):
    rng = np.random.default_rng(0)
    expected = speech
    for spec in ("gaussian_noise", "clip", "crop"):
        expected, _ = calls.apply_attack(load_attack(spec), expected, rng)
    chain = load_attack("gaussian_noise+clip+crop")
    attacked, params = calls.apply_attack(chain, speech, np.random.default_rng(0))
    assert np.array_equal(attacked.samples, expected.samples)
    assert [step["attack"] for step in params["steps"]] == ["gaussian_noise", "clip", "crop"]


def test_random_chain_draws_every_ordered_pair_of_distinct_attacks(speech):
    chain, short_clip = load_attack("random_chain:length=2"), speech.fitted(8000)
    drawn_params = [
        calls.apply_attack(chain, short_clip, np.random.default_rng(seed))[1] for seed in range(200)
    ]
    orders = {tuple(step["attack"] for step in params["steps"]) for params in drawn_params}
    assert orders == {
        (first, second) for first in SMARK_ATTACKS for second in SMARK_ATTACKS if first != second
    }
