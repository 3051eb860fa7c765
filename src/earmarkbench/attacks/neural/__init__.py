"""Neural codecs, vocoders and denoisers."""

BUILT_IN = {
    "encodec": "codecs:Encodec",
    "facodec": "codecs:Facodec",
    "speechtokenizer": "codecs:SpeechTokenizer",
    "mimi": "codecs:Mimi",
    "dac": "codecs:Dac",
    "snac": "codecs:Snac",
    "vocos": "vocoders:Vocos",
    "hifigan": "vocoders:HifiGan",
    "bigvgan": "vocoders:BigVgan",
    "denoise": "denoisers:Denoise",
    "rnnoise": "denoisers:Rnnoise",
    "frcrn": "frcrn:Frcrn",
}
