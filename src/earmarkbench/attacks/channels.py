"""Chains that model transmission channels. None is a measurement of a real service."""

from __future__ import annotations

from earmarkbench.attacks.chain import Chain


class SocialUpload(Chain):
    """An upload to a video platform: mastering, AAC export and transcoding to Opus.

    At 48 kHz: 3:1 compression, peak normalisation to -1 dBFS, AAC at 96 kbit/s, and Opus at 48
    kbit/s.
    """

    rate = 48000
    parts = ("compressor:ratio=3", "normalize", "aac:bitrate=96", "opus:bitrate=48")


class PhoneCall(Chain):
    """A call from a mobile phone in a crowd to a landline.

    At 8 kHz: synthetic babble at 25 dB SNR, a band-pass filter of 300 to 3400 Hz, peak
    normalisation to -6 dBFS, GSM, and G.711.
    """

    rate = 8000
    parts = (
        "background_noise:snr=25",
        "bandpass:low=300:high=3400",
        "normalize:peak=-6",
        "gsm",
        "g711",
    )


class VideoMeeting(Chain):
    """A video conference: a small room, noise suppression, gain control and packet loss.

    At 16 kHz: reverberation with an RT60 of 0.3 s and a direct-to-reverberant ratio of 12 dB, brown
    noise at 25 dB SNR, a 100 Hz high-pass biquad, peak normalisation to -3 dBFS, spectral noise
    suppression, 2:1 compression, and Opus at 24 kbit/s with 2% packet loss.
    """

    rate = 16000
    parts = (
        "reverb:rt60=0.3:direct_ratio=12",
        "brown_noise:snr=25",
        "highpass:cutoff=100:design=biquad",
        "normalize:peak=-3",
        "spectral_denoise",
        "compressor:ratio=2",
        "packet_loss:loss=0.02",
    )


class Rerecording(Chain):
    """Simulated playback through a small loudspeaker, recorded in a room by another device.

    A 200 Hz high-pass biquad, soft clipping and a random equaliser of ±4 dB; 0.05 to 0.5 s of
    leading silence; reverberation with an RT60 of 0.3 to 0.6 s and a direct-to-reverberant ratio of
    3 dB; brown noise at 25 dB and white noise at 35 dB SNR; and a clock drift of up to 100 ppm.
    """

    changes_timeline = True
    parts = (
        "highpass:cutoff=200:design=biquad",
        "saturate:drive=1",
        "equalizer:gain=4",
        "pad:before=0.05..0.5:after=0.3",
        "reverb:rt60=0.3..0.6",
        "brown_noise:snr=25",
        "gaussian_noise:snr=35",
        "clock_drift:ppm=-100..100",
    )
