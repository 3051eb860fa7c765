"""Weight files of the shared networks. `earmark list` imports this, so it imports no torch."""

from earmarkbench.weights.files import WeightFile

# VoiceMark's release contains a copy with the same hash.
SPEECHTOKENIZER = WeightFile(
    "speechtokenizer",
    "speechtokenizer_hubert_avg/SpeechTokenizer.pt",
    repo="OpenMOSS-Team/SpeechTokenizer",
    revision="4d54939beef00572fa7bfe41ee35a335c3732f51",
    sha256="d04593b6c9a4b475f91ca481141a6ef5b23e6ac112f347dd2b2717f193c1c728",
)
