"""The built-in metrics: `BUILT_IN` maps each name to a "module:Class" in this package."""

BUILT_IN = {
    "acc": "acc:Accuracy",
    "far": "far:FalseAttribution",
    "tpr": "binomial:TruePositiveRate",
    "fpr": "binomial:FalsePositiveRate",
    "tpr_score": "presence:ScoreTruePositiveRate",
    "fpr_score": "presence:ScoreFalsePositiveRate",
    "auc": "presence:Auc",
    "forgery": "forgery:Forgery",
    "cad": "cad:Cad",
    "pesq": "pesq.metric:Pesq",
    "stoi": "stoi:Stoi",
    "si_snr": "si_snr:SiSnr",
    "snr": "snr:Snr",
    "lsd": "lsd:LogSpectralDistance",
    "nisqa": "nisqa:Nisqa",
    "mosnet": "mosnet:MosNet",
    "dnsmos": "dnsmos:DnsMos",
    "visqol": "visqol:Visqol",
    "wer": "wer:AddedWordErrorRate",
}
