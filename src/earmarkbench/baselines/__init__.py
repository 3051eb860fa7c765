"""The built-in watermarking methods. Each name maps to `module:Class` within this package."""

BUILT_IN = {
    "spread_spectrum": "spread_spectrum:SpreadSpectrum",
    "echo_hiding": "echo_hiding:EchoHiding",
    "qim": "qim:Qim",
    "perth": "perth:Perth",
    "audioseal": "audioseal:AudioSeal",
    "wavmark": "wavmark:WavMark",
    "alignmark": "alignmark:AlignMark",
    "alignmark_compact": "alignmark.compact:AlignMarkCompact",
    "timbre": "timbre:Timbre",
    "voicemark": "voicemark:VoiceMark",
    "silentcipher": "silentcipher:SilentCipher",
    "aware": "aware:Aware",
    "smark": "smark:Smark",
    "groot": "groot:Groot",
    "command": "command:Command",
}
