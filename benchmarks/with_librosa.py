"""The official baselines' methods, in NumPy and librosa: float64, one recording at a time."""

import itertools
from collections.abc import Mapping

import librosa
import numpy as np

from seldjax.features.spec import FeatureSpec


def seld_features(audio: Mapping[str, np.ndarray], spec: FeatureSpec) -> np.ndarray:
    """From each layout's int16 (samples, 4) to (frames, mels, maps), as DCASE 2021 did it."""
    bank = librosa.filters.mel(sr=spec.sample_rate, n_fft=spec.fft_size, n_mels=spec.mels).T
    maps = []
    for layout, samples in audio.items():
        spectra = [
            librosa.stft(
                np.ascontiguousarray(channel),
                n_fft=spec.fft_size,
                hop_length=spec.hop,
                win_length=spec.window_length,
            ).T[: len(samples) // spec.hop]
            for channel in (samples / 32768 + 1e-8).T
        ]
        maps += [librosa.power_to_db(abs(spectrum) ** 2 @ bank) for spectrum in spectra]
        if layout == "foa":
            w, y, z, x = spectra
            energy = 1e-8 + sum(abs(spectrum) ** 2 for spectrum in spectra) / 2
            maps += [(w.conj() * dipole).real / energy @ bank for dipole in (x, y, z)]
        else:
            for first, second in itertools.combinations(spectra, 2):
                lags = np.fft.irfft(np.exp(1j * np.angle(first.conj() * second)))
                maps.append(np.c_[lags[:, -spec.mels // 2 :], lags[:, : spec.mels // 2]])
    return np.stack(maps, axis=-1)


def sed_features(audio: Mapping[str, np.ndarray], spec: FeatureSpec) -> np.ndarray:
    """From int16 (samples, 1) to (frames, mels, 1), as DCASE 2020 did it."""
    samples = audio["mono"][:, 0] / 32768
    window = np.hamming(spec.fft_size)
    spectrum = librosa.stft(
        samples, n_fft=spec.fft_size, hop_length=spec.hop, window=window, pad_mode="reflect"
    )
    mel = librosa.feature.melspectrogram(
        S=abs(spectrum), sr=spec.sample_rate, n_mels=spec.mels, norm=None
    )
    return librosa.amplitude_to_db(mel).T[: len(samples) // spec.hop, :, None]


def change_waveform(
    clip: np.ndarray, sample_rate: int, *, rate: float, semitones: float, shift: float
) -> np.ndarray:
    stretched = librosa.effects.time_stretch(clip, rate=rate)
    shifted = librosa.effects.pitch_shift(stretched, sr=sample_rate, n_steps=semitones)
    return np.roll(librosa.util.fix_length(shifted, size=len(clip)), int(shift * len(clip)))
