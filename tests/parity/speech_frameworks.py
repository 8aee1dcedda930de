"""The live frameworks' mel features and extractors, called as their users call them."""

import warnings

import numpy as np


def _renamed(options, **names):
    return {theirs: options[ours] for ours, theirs in names.items() if ours in options}


def _librosa(signal, rate, options):
    import librosa

    names = {"n_fft": "n_fft", "mels": "n_mels", "fmin": "fmin", "fmax": "fmax", "center": "center"}
    options = _renamed(options, frame_length="win_length", frame_step="hop_length", **names)
    return librosa.feature.melspectrogram(y=signal, sr=rate, **options)


def _torch(signal, rate, options):
    import torch
    import torchaudio

    names = {"n_fft": "n_fft", "mels": "n_mels", "fmin": "f_min", "fmax": "f_max", "center": "center"}
    options = _renamed(options, frame_length="win_length", frame_step="hop_length", **names)
    return torchaudio.transforms.MelSpectrogram(rate, **options)(torch.from_numpy(signal)).numpy()


def _tf(signal, rate, options):
    import tensorflow as tf

    length = options["frame_length"]
    signal = np.pad(signal, length // 2) if options.get("center") else signal
    magnitudes = tf.abs(tf.signal.stft(signal, length, options["frame_step"], options.get("n_fft")))
    options = _renamed(options, mels="num_mel_bins", fmin="lower_edge_hertz", fmax="upper_edge_hertz")
    matrix = tf.signal.linear_to_mel_weight_matrix(
        num_spectrogram_bins=magnitudes.shape[-1], sample_rate=rate, **options
    )
    return (magnitudes @ matrix).numpy()


def _kaldi(signal, rate, options):
    """Kaldi's own code, as kaldi-native-fbank packages it. None where it refuses an empty band."""
    import kaldi_native_fbank

    settings = kaldi_native_fbank.FbankOptions()
    frames, bands = settings.frame_opts, settings.mel_opts
    frames.dither, frames.samp_freq, frames.snip_edges = 0, rate, not options.get("center")
    frames.round_to_power_of_two = "n_fft" not in options
    for name, samples in _renamed(
        options, frame_length="frame_length_ms", frame_step="frame_shift_ms"
    ).items():
        setattr(frames, name, (samples + 0.5) * 1000 / rate)  # it rounds down to samples
    bands.num_bins = 23
    for name, value in _renamed(options, mels="num_bins", fmin="low_freq", fmax="high_freq").items():
        setattr(bands, name, value)
    try:
        fbank = kaldi_native_fbank.OnlineFbank(settings)
    except ValueError:
        return None
    fbank.accept_waveform(rate, (signal * 32768).tolist())
    fbank.input_finished()
    return np.float32([fbank.get_frame(number) for number in range(fbank.num_frames_ready)])


def framework_mel(like, signal, rate, options):
    with warnings.catch_warnings(action="ignore"):
        bands = {"librosa": _librosa, "torch": _torch, "tf": _tf, "kaldi": _kaldi}[like](
            signal, rate, options
        )
    if options.get("log") == "db":
        import librosa

        return librosa.power_to_db(bands)
    return np.log(bands + 1e-6) if options.get("log") else bands


def framework_batch(config, clips):
    """What a user passes to the model: padded, and for Whisper with the mask that its config asks for."""
    import transformers

    extractor = getattr(transformers, config["feature_extractor_type"]).from_dict(dict(config))
    options = {"padding": True}
    if config["feature_extractor_type"].startswith("Whisper"):
        options = {"return_attention_mask": extractor.return_attention_mask}
    with warnings.catch_warnings(action="ignore"):
        batch = extractor(clips, sampling_rate=extractor.sampling_rate, return_tensors="pt", **options)
    return {key: tensor.numpy() for key, tensor in batch.items()}
